"""While the store cannot be written nothing is acknowledged, readiness fails, and work resumes by itself."""

import asyncio
import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.conftest import PLATFORMS, only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.gateway.readiness import readiness, standing_by, store_outage
from tests.real.postgres import PASSWORD, postgres, postgres_url  # noqa: F401


@contextmanager
def locked(daemon):
    with closing(sqlite3.connect(daemon.home / "data" / "draftwire.db", timeout=30)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(daemon):
    """No file of the process may grow past the present end of the write-ahead log."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can limit another process")
    size = (daemon.home / "data" / "draftwire.db-wal").stat().st_size
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("platform", "outage"), [*((each, locked) for each in PLATFORMS), ("telegram", full)], indirect=["platform"]
)
async def test_a_message_waits_unacknowledged_until_sqlite_takes_it(platform, model, begin, outage):
    scene = await begin()
    await scene.ask()
    with outage(scene.daemon):
        await platform.say("during")
        await store_outage(scene.daemon)
        assert len(model.requests) == 1
        if platform.type in ("telegram", "slack"):
            assert platform.updates if platform.type == "telegram" else platform.unacknowledged
    await scene.finished(2)
    await readiness(scene.daemon, 200)
    assert (platform.text(), len(model.requests)) == ("ok\nok", 2)


async def test_a_message_that_could_not_be_stored_outlives_a_kill(platform, model, begin):
    scene = await begin()
    await scene.ask()
    with locked(scene.daemon):
        await platform.say("during")
        await readiness(scene.daemon, 503)
        await scene.daemon.kill()
    await scene.daemon.start(platform)
    await scene.finished(2)
    assert model.requests[1]["messages"][-1]["content"].endswith("]\nduring")


@only("telegram")
async def test_sigterm_ends_a_process_whose_store_is_locked(platform, model, begin):
    scene, gate = await begin(recovery={"shutdown_grace_s": 0.5}), asyncio.Event()
    model.script = [Answer([gate, "lost"])]
    await platform.say("hello")
    await until(lambda: model.requests)
    with locked(scene.daemon):
        gate.set()
        await readiness(scene.daemon, 503)
        assert await scene.daemon.stop() == 0
    await scene.daemon.start(platform)
    await scene.finished()
    assert platform.text() == "ok"


@pytest.mark.postgres
@only("telegram", "discord")
@pytest.mark.parametrize("past_the_lease", [False, True])
async def test_postgres_goes_away_in_mid_reply(platform, model, begin, postgres, postgres_url, past_the_lease):  # noqa: F811
    scene, gates = await begin(storage={"url": postgres_url}), [asyncio.Event(), asyncio.Event()]
    deltas = [*prose(10), gates[0], *prose(10, first=10), gates[1], *prose(10, first=20)]
    model.respond = lambda body: Answer(["ok"] if "during" in str(body["messages"][-1]) else deltas)
    await platform.say("hello")
    draft = await scene.sees("r1w8")
    gates[0].set()
    await scene.sees("r1w18")
    await asyncio.to_thread(postgres.stop)
    gates[1].set()
    await platform.say("during")
    await readiness(scene.daemon, 503)
    if past_the_lease:
        await standing_by(scene.daemon)
    await asyncio.to_thread(postgres.start)
    await scene.sees("ok")
    await readiness(scene.daemon, 200)
    first, second = platform.messages()
    assert (first.id, words(first.text), second.text) == (draft.id, words(deltas), "ok")
    assert PASSWORD not in scene.daemon.log


@pytest.mark.postgres
@only("telegram")
async def test_it_starts_before_postgres_and_waits(platform, model, begin, postgres, postgres_url):  # noqa: F811
    postgres.stop()
    scene = await begin(storage={"url": postgres_url}, wait=False)
    await platform.say("early")
    await store_outage(scene.daemon)
    assert await scene.daemon.stop() == 0
    await scene.daemon.start()
    await readiness(scene.daemon, 503)
    await asyncio.to_thread(postgres.start)
    await scene.sees("ok")
    await readiness(scene.daemon, 200)


@pytest.mark.postgres
@only("telegram")
async def test_a_wrong_password_ends_the_start_with_its_cause(platform, launch, postgres_url):  # noqa: F811
    url = postgres_url.replace(PASSWORD, "not-the-one")
    daemon = await launch(platform, storage={"url": url}, wait=False, warm=True)
    assert await daemon.process.wait() == 2
    assert "password authentication failed" in daemon.log
    assert "not-the-one" not in daemon.log and "Traceback" not in daemon.log


@only("telegram")
async def test_a_second_process_on_the_same_file_is_refused(platform, begin, launch, tmp_path):
    scene = await begin()
    (link := tmp_path / "link.db").symlink_to(scene.daemon.home / "data" / "draftwire.db")
    second = await launch(platform, home="second", storage={"url": f"sqlite:///{link}"}, wait=False, warm=True)
    assert await second.process.wait() == 2
    assert "another Draftwire process is using" in second.log
    assert await scene.ask() == "ok"

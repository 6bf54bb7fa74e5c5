"""Two real processes on one real PostgreSQL."""

import asyncio
import signal

import pytest

from tests.bench.rollout import roll_out
from tests.conftest import fake_platform, only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import Place
from tests.gateway.readiness import connected, metrics, readiness
from tests.real.postgres import postgres, postgres_url  # noqa: F401

pytestmark = pytest.mark.postgres


@pytest.fixture
def pair(begin, postgres_url):  # noqa: F811
    """Gives the scenes of the bot's owner and of a replica that stands by."""

    async def start(channel=None, **sections):
        owner = await begin(channel, storage={"url": postgres_url}, **sections)
        await readiness(owner.daemon, 200)
        other = await begin(channel, storage={"url": postgres_url}, home="other", wait=False, **sections)
        await readiness(other.daemon, 200)
        return owner, other

    return start


async def states(scene):
    return sorted(channel["state"] for channel in (await readiness(scene.daemon, 200))["channels"].values())


async def drafting(scene, model):
    """Gives a draft whose model keeps writing, slowly. The next attempt has other words."""
    model.script = [Answer(prose(5000), delay_s=0.02), Answer(prose(30, job=2))]
    await scene.platform.say("hello")
    await until(lambda: len(scene.platform.frames) > 2)
    return scene.platform.messages()[0]


def assert_resumed(scene, draft):
    assert [(shown.id, words(shown.text)) for shown in scene.platform.messages()] == [(draft.id, words(prose(30, 2)))]
    scene.assert_closed()


@only("telegram", "teams")
async def test_the_other_replica_finishes_a_killed_owners_message(platform, model, pair):
    """The next test shows the takeover of a message on the other platforms."""
    owner, other = await pair()
    assert (await states(owner), await states(other)) == (["connected"], ["standby"])
    draft = await drafting(owner, model)
    await owner.daemon.kill()
    await other.finished()
    assert_resumed(other, draft)
    await readiness(other.daemon, 200)
    assert (await other.ask("next")).endswith("ok")


async def test_a_frozen_owner_makes_no_call_once_it_thaws(platform, model, pair, postgres, postgres_url):  # noqa: F811
    def epoch():
        return postgres.query(postgres_url, "SELECT epoch FROM leases")

    owner, other = await pair()
    draft = await drafting(owner, model)

    def freeze_at_an_edit(call):
        # A process that is frozen between checking its lease and writing a request cannot help making that call.
        # One that has just made an edit is past that point, and finds answers waiting when it thaws.
        if call.op == "edit":
            owner.daemon.process.send_signal(signal.SIGSTOP)
            platform.fault = lambda call: None

    platform.fault = freeze_at_an_edit
    await other.finished()
    await readiness(other.daemon, 200)
    await other.ask("next")
    # With the new owner frozen in its turn, whatever the platform or the model hears comes from the old one.
    other.daemon.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(0.3)
    calls, requests, others_epoch = len(platform.calls), len(model.requests), epoch()
    owner.daemon.process.send_signal(signal.SIGCONT)
    await metrics(owner.daemon)  # It has thawed once it answers.
    await asyncio.sleep(1)
    heard, retaken = platform.calls[calls:], epoch() != others_epoch
    assert len(model.requests) == requests
    # On a slow machine the new lease may run out meanwhile, and then it rightly connects again.
    assert not [call for call in heard if not retaken or (call.place and call.op != "history")]
    await connected(owner.daemon)
    assert epoch() != others_epoch and "lease lost" in owner.daemon.log
    await owner.ask("last")
    first, *later = platform.messages()
    assert (first.id, words(first.text)) == (draft.id, words(prose(30, 2)))
    assert [shown.text for shown in later] == ["ok", "ok"]


@only("telegram")
async def test_an_owner_that_is_stopped_hands_its_reply_over(platform, model, pair):
    owner, other = await pair(recovery={"shutdown_grace_s": 0.5})
    draft = await drafting(owner, model)
    assert await owner.daemon.stop() == 0
    await other.finished()
    assert_resumed(other, draft)


@only("telegram")
async def test_a_newcomer_gets_its_share_and_no_reply_suffers(platform, model, begin, postgres_url):  # noqa: F811
    async with fake_platform("matrix") as second:
        second.metered = False
        channels = {"second": second.config() | {"allow_from": ["*"], "rate_limit": False}}
        common = {"storage": {"url": postgres_url}, "channels": channels, "recovery": {"shutdown_grace_s": 0.5}}
        first, gate = await begin(**common), asyncio.Event()
        await second.connected.wait()
        model.respond = lambda body: Answer([*prose(10), gate, *prose(10, first=10)])
        for each in (platform, second):
            await each.say("hello")
        await until(lambda: platform.screen and second.screen)
        newcomer = await begin(home="newcomer", wait=False, **common)
        await connected(newcomer.daemon)
        assert await states(first) == await states(newcomer) == ["connected", "standby"]
        gate.set()
        await first.finished(2)
        for each in (platform, second):
            assert [words(shown.text) for shown in each.messages()] == [words(prose(20))]


async def test_new_conversations_during_a_rollout_are_answered_once(platform, model, postgres_url, tmp_path):  # noqa: F811
    assert set(await roll_out(platform, model, postgres_url, tmp_path, 10, 1, warm=True)) == {1}


@only("discord")
async def test_adding_a_replica_loses_no_new_conversation(platform, model, begin, postgres_url):  # noqa: F811
    async with fake_platform("matrix") as second:
        channels = {"second": second.config() | {"allow_from": ["*"]}}
        common = {"storage": {"url": postgres_url}, "channels": channels}
        await begin({"auto_thread": True}, **common)
        await second.connected.wait()
        joining = asyncio.create_task(begin({"auto_thread": True}, home="newcomer", wait=False, **common))
        places = []
        async with asyncio.timeout(60):
            while platform.gateway.identified < 2 or platform.gateway.listeners > 1:
                places.append(place := Place(len(places) + 1, group=True))
                await platform.say("hello", place, user=place.chat)
                await asyncio.sleep(0.2)
        await joining
        await until(lambda: all(platform.text(place) for place in places))
        for place in places:
            assert [(shown.text, bool(shown.place.thread)) for shown in platform.messages(place)] == [("ok", True)]


@only("slack")
async def test_a_webhook_on_any_replica_reaches_the_owner(platform, model, pair):
    platform.events_api = True
    owner, other = await pair()
    model.script = [Answer([*prose(10), asyncio.Event()])]
    platform.webhook_url = f"{other.daemon.url}/webhooks/bot"
    message_id = await platform.say("hello")
    await platform.click(await owner.sees("r1w8"), "Stop")
    await owner.finished()
    platform.webhook_url = f"{owner.daemon.url}/webhooks/bot"
    await platform.repeat(message_id)
    await owner.ask("next")
    assert (len(model.requests), owner.replies, await states(other)) == (2, 2, ["standby"])
    assert "draftwire_replies_total{" in await metrics(owner.daemon)
    assert "draftwire_replies_total{" not in await metrics(other.daemon)
    assert "Stopped." in platform.text()

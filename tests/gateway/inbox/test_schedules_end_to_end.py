"""Schedules through the daemon."""

import asyncio
import json
import re
import signal
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from channels.inbound import Route, Sender
from gateway.store import tables
from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from gateway.store.schedules import Schedule
from tests.channels.web.site import Visitor, sites
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, Place
from tests.gateway.readiness import readiness, standing_by
from tests.gateway.store.samples import ODD, question
from tests.real.postgres import postgres, postgres_url  # noqa: F401

AGENTS = {"default": {"tools": ["schedule_*"]}}


def remind(model, in_s):
    model.script = [Answer(calls=[("schedule_create", {"text": "Water the **ferns**", "in_s": in_s})])]


def reminders(platform):
    return [shown for shown in platform.screen.values() if "Water the ferns" in shown.text]


async def make_due(url):
    """Moves every schedule to the present, in place of a wait for it."""
    database, now = create_database(url), time.time()
    assert await database.run(lambda db: db.execute(tables.schedules.update().values(due_at=now, wake_at=now)).rowcount)
    await database.close()


async def fall_due(scene):
    await make_due(f"sqlite:///{next(scene.daemon.home.rglob('*.db'))}")
    if scene.daemon.process.returncode is None:
        # A reload wakes the scheduler.
        scene.daemon.process.send_signal(signal.SIGHUP)


async def test_a_reminder_mentions_its_owner_where_it_was_asked_for(platform, model, begin):
    scene = await begin(agents=AGENTS)
    remind(model, 0.5)
    await platform.say("remind me", GROUP, user=7)
    [reminder] = await until(lambda: reminders(platform))
    [confirmation] = [shown for shown in platform.screen.values() if "Schedule 1 is set for" in shown.text]
    assert (reminder.place, reminder.place.chat) == (confirmation.place, GROUP.chat)
    [ping] = platform.pings
    # Telegram's fake notes only the kind of mention, and its markup names the person.
    assert platform.user_id(7) in ping or "tg://user?id=7" in reminder.raw
    await scene.daemon.stop()
    assert (len(reminders(platform)), platform.count(outcome="refused")) == (1, 0)


async def test_a_reminder_in_the_web_chat(tmp_path, model):
    async with sites(tmp_path, model) as start, Visitor() as visitor:
        await visitor.connect(site := await start(agents=AGENTS))
        remind(model, 0.5)
        await visitor.ask("remind me")
        await visitor.next(lambda event: "Water the <strong>ferns" in event.get("html", ""))
        assert sum("Water the <strong>ferns" in shown for shown in await visitor.connect(site)) == 1


@only("discord")
async def test_a_schedule_stops_when_its_owner_loses_their_role_or_leaves(platform, model, begin):
    scene = await begin({"allow_from": [], "allow_roles": ["5"]}, agents=AGENTS)
    for user in (7, 8, 9):
        platform.roles[user] = ["5"]
        remind(model, 3600)
        await scene.ask("remind me", GROUP, user=user)
    platform.roles[7], platform.roles[8] = [], None
    await fall_due(scene)
    await until(lambda: len(reminders(platform)) == 2)
    await until(lambda: scene.rows("SELECT cause FROM outcomes WHERE cause LIKE '%no longer allowed%'"))
    assert {shown.place for shown in reminders(platform) if not shown.place.group} == {Place(8)}
    assert platform.pings == ["<@9>"]


@only("telegram")
async def test_a_reminder_that_falls_due_while_the_daemon_is_dead_comes_late(platform, model, begin):
    scene = await begin(agents=AGENTS)
    remind(model, 3600)
    await scene.ask("remind me")
    await scene.daemon.kill()
    await fall_due(scene)
    await scene.daemon.start(platform)
    assert "This is late" in (await scene.sees("Water the ferns")).text
    await platform.say("/schedules")
    await scene.sees("You have no schedules here.")
    assert len(reminders(platform)) == 1


@only("slack")
async def test_the_manuals_daily_digest_is_added_to_a_running_daemon(platform, model, begin):
    manual = (Path(__file__).parents[3] / "docs/guides/schedules.md").read_text()
    recipe = YAML(typ="safe").load(re.search(r"## A daily digest.*?```yaml\n(.*?)```", manual, re.S)[1])
    place, digest = Place(3, group=True), recipe["schedules"]["digest"]
    digest |= {"channel": "bot", "chat": platform.chat_id(place)}
    # The model's own server stands in for the status page.
    model.script = [Answer(calls=[("fetch_url", {"url": f"{model.url}/incidents"})]), Answer(["Two are open."])]
    scene = await begin(tools={"fetch_url": {"allow_networks": ["127.0.0.1/32"]}})
    scene.daemon.configure(recipe)
    await until(lambda: scene.stored("schedule:digest"))
    await fall_due(scene)
    await scene.finished()
    assert ([shown.text for shown in platform.messages(place)], platform.pings) == (["Two are open."], [])
    assert json.dumps(digest["prompt"].strip())[1:-1] in json.dumps(model.requests[0])


@pytest.mark.postgres
@only("telegram")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_schedule_that_falls_due_during_a_takeover_fires_once(platform, model, begin, postgres_url, how):  # noqa: F811
    owner = await begin(agents=AGENTS, storage={"url": postgres_url})
    await readiness(owner.daemon, 200)
    other = await begin(agents=AGENTS, storage={"url": postgres_url}, home="other", wait=False)
    await readiness(other.daemon, 200)
    remind(model, 3600)
    await owner.ask("remind me")
    owner.daemon.process.send_signal(how)
    await make_due(postgres_url)
    await other.sees("Water the ferns")
    if how == signal.SIGSTOP:
        owner.daemon.process.send_signal(signal.SIGCONT)
        await standing_by(owner.daemon)
    await other.sync()
    assert len(reminders(platform)) == 1
    assert [scene.daemon.log.count("schedule fired") for scene in (owner, other)] == [0, 1]


@pytest.mark.postgres
async def test_transactions_that_run_side_by_side_keep_the_caps_and_fire_once(postgres_url):  # noqa: F811
    database = create_database(postgres_url)
    await database.open()
    store, job = BotStore(database, "bot"), question("key", route=Route("chat"))
    try:
        await asyncio.gather(*(store.memory.save(job, f"fact {n}", 2) for n in range(8)))
        wanted = [Schedule("chat", "", Sender("1"), "UTC", "0 9 * * *", f"{ODD} {n}") for n in range(8)]
        await asyncio.gather(*(store.schedules.add(schedule, 1.5, 2) for schedule in wanted))
        due, *others = await store.schedules.overview(10)
        assert (len(await store.memory.facts(job)), len(others), due.schedule in wanted) == (2, 1, True)
        fired = await asyncio.gather(*(store.schedules.fire(due, 2.5, lambda db: job) for _ in range(8)))
        assert fired.count(job) == 1
    finally:
        await database.close()


@only("slack", "discord")
async def test_leaving_a_channel_or_a_server_pauses_a_schedule(platform, model, begin):
    scene = await begin(agents=AGENTS)
    model.script = [Answer(calls=[("schedule_create", {"text": "Water the ferns", "cron": "0 3 1 1 *"})])]
    await platform.say("remind me", GROUP, user=7)
    await scene.finished()
    if platform.type == "slack":
        platform.left.add(7)
    else:
        platform.roles[7] = None
    await fall_due(scene)
    [reminder] = await until(lambda: reminders(platform))
    assert (reminder.place, "It is paused" in reminder.text) == (Place(7), True)
    await until(lambda: scene.rows("SELECT id FROM schedules WHERE paused"))

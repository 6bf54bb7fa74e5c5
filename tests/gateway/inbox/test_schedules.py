"""Schedules in one process, with a wall clock that the tests set."""

import asyncio
import time
from datetime import datetime
from unittest.mock import AsyncMock

import pytest

from channels.errors import BadAddress, Forbidden, Unavailable
from channels.inbound import Route, Sender
from channels.web.settings import WebSettings
from config.schema.schedules import ScheduleSettings
from gateway.store import tables
from gateway.tasks import Tasks
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, said, with_private_chats
from tests.gateway.store.samples import question

DIGEST = {"cron": "0 9 * * *", "channel": "bot", "chat": ROOM}
HOURLY = "0 * * * *"


class Office:
    """A desk with a scheduler. It begins at noon on Monday 2031-03-03 in Berlin."""

    def __init__(self, model, monkeypatch):
        self.desk, self.model, self.tasks = None, model, Tasks()
        self._real_time, self._ahead_s = time.time, 0
        monkeypatch.setattr(time, "time", lambda: self._real_time() + self._ahead_s)
        self.set_clock("03-03T12:00+01:00")

    def set_clock(self, moment):
        self._ahead_s = datetime.fromisoformat(f"2031-{moment}").timestamp() - self._real_time()

    async def start(self):
        self._scheduler = self.desk.bot.scheduler
        self.tasks.spawn(self._scheduler.run())
        await self.settle()

    async def settle(self, *, idle=True):
        async def nothing_due():
            applied = self._scheduler._applied is self.desk.settings.root
            return applied and not await self.desk.store.schedules.due(time.time(), 100)

        self.desk.store.schedules.changed.set()
        await until(nothing_due)
        if idle:
            await self.desk.idle()

    async def at(self, moment, **how):
        self.set_clock(moment)
        await self.settle(**how)

    async def away_until(self, moment):
        await self.tasks.close()
        await self.desk.crash()
        self.set_clock(moment)
        await self.desk.start()
        await self.start()

    async def configure(self, **schedules):
        wanted = {name: ScheduleSettings(**keys) for name, keys in schedules.items()}
        self.desk.settings.root = self.desk.settings.root.model_copy(update={"schedules": wanted})
        await self.settle()

    async def call(self, tool, chat=DM, *, user="1", thread="", **arguments):
        """Gives the tool's result."""
        self.model.script = [Answer(calls=[(f"schedule_{tool}", arguments)])]
        await self.desk.ask("please", chat, user=user, thread=thread)
        return self.model.requests[-1]["messages"][-1]["content"]

    def count(self, text, chat=DM):
        return sum(text in shown for shown in self.desk.shown(chat))

    async def faults(self):
        return [stored.fault for stored in await self.desk.store.schedules.overview(10)]


@pytest.fixture
async def open_office(open_desk, model, monkeypatch):
    office = Office(model, monkeypatch)
    # The desk's platform has the web chat's settings, but threads too.
    monkeypatch.setattr(WebSettings, "thread_id_format", WebSettings.chat_id_format)

    async def start(channel=None, policy=None, **schedules):
        agents = {"default": {"tools": ["schedule_*", "current_time"], "tool_policy": policy or {}}}
        office.desk = await open_desk(channel, agents=agents, timezone="Europe/Berlin", schedules=schedules)
        office.desk.channel.name = "bot"
        office.desk.channel.route_to = lambda chat, thread: Route(chat, thread, private=chat != ROOM)
        await office.start()
        return office

    yield start
    await office.tasks.close()


async def test_a_reminder_is_confirmed_in_the_chats_zone_and_fires_once_where_it_was_made(open_office, model):
    office = await open_office({"chats": {ROOM: {"timezone": "Asia/Tokyo"}}})
    result = await office.call("create", ROOM, thread="t", text="/new stretch", at="2031-03-04T09:00")
    assert result == "Schedule 1 is set for Tuesday 2031-03-04 at 09:00 (Asia/Tokyo)."
    assert office.count(result, ROOM) == 1
    await office.at("03-04T08:59+09:00")
    assert office.count("stretch", ROOM) == 0
    await office.at("03-04T09:00+09:00")
    sent = office.desk.channel.calls[-1]
    assert (sent.text, sent.route.thread, [person.id for person in sent.route.mentions]) == ("/new stretch", "t", ["1"])
    await office.away_until("03-05T09:00+09:00")
    assert (office.count("stretch", ROOM), len(model.requests), await office.faults()) == (1, 2, [])


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ({"text": "x", "prompt": "", "at": "2031-03-03 13:00", "in_s": 0, "cron": None}, "03-03 at 13:00"),
        ({"text": "x", "at": "2031-03-03T13:00:00Z"}, "03-03 at 14:00"),
        ({"text": "x", "at": "2031-03-30T02:30"}, "03-30 at 03:30"),
        ({"text": "x", "in_s": 600}, "03-03 at 12:10"),
        ({"prompt": "x", "cron": "0 9 * * mon"}, "03-10 at 09:00 (Europe/Berlin), and then repeats"),
        ({"in_s": 5}, "one of `text` and `prompt`"),
        ({"text": "x", "prompt": "y", "in_s": 5}, "one of `text` and `prompt`"),
        ({"text": "x", "in_s": 5, "cron": HOURLY}, "one of `at`"),
        ({"text": "x" * 4001, "in_s": 5}, "at most 4000"),
        ({"text": "x", "at": "2031-03-03T11:00"}, "has passed. It is now Monday 2031-03-03 at 12:00"),
        ({"text": "x", "in_s": -5}, "has passed"),
        ({"text": "x", "in_s": 1e300}, "years away"),
        ({"text": "x", "at": "tomorrow"}, "a date and a time of day"),
        ({"text": "x", "at": "2031-03-04"}, "a date and a time of day"),
        ({"text": "x", "cron": "0,5 9 * * 1"}, "at least 15 minutes apart"),
        ({"text": "x", "cron": "0 9 31 4 *"}, "bad day-of-month"),
        ({"text": "x", "in_s": 5, "chat": ROOM}, "Invalid arguments"),
    ],
)
async def test_what_a_model_may_ask_for(open_office, arguments, answer):
    office = await open_office()
    office.model.script = [Answer(calls=[("schedule_create", arguments)])]
    await office.desk.ask()
    result = office.model.requests[-1]["messages"][-1]["content"]
    assert answer in result
    assert len((await office.desk.tables())["schedules"]) == ("is set for" in result)


async def test_one_persons_schedules_are_capped_across_chats(open_office):
    office = await open_office({"limits": {"schedules_per_user": 2}})
    for text in ("a", "a", "b"):
        assert "is set for" in await office.call("create", text=text, cron=HOURLY)
    assert "may have 2 schedules" in await office.call("create", ROOM, text="c", cron=HOURLY)
    assert "is set for" in await office.call("create", ROOM, user="2", text="c", cron=HOURLY)


async def test_people_see_and_cancel_only_their_own(open_office, model):
    office = await open_office({"admins": ["9"]}, digest=DIGEST | {"text": "configured"})
    await office.call("create", text="secret", in_s=600)
    await office.call("create", ROOM, text="mine", in_s=600)
    await office.call("create", ROOM, user="2", text="theirs", cron=HOURLY)
    mine = 'Schedule 3: Monday 2031-03-03 at 12:10 (Europe/Berlin), text "mine"'
    assert await office.call("list", ROOM) == mine
    for number in (1, 2, 4):
        assert "has no schedule" in await office.call("cancel", ROOM, id=number)
    assert await office.call("cancel", id=2) == "Schedule 2 is cancelled."

    model.requests.clear()
    ask = office.desk.ask
    assert 'in another chat, text "mine"' in await ask("/schedules")
    assert "no such schedule" in await ask("/schedules cancel all")
    assert "no such schedule" in await ask("/schedules cancel 4", ROOM)
    listed = await ask("/schedules", ROOM, user="9")
    assert ('by "User2"' in listed, "mine" in listed, "configured" in listed) == (True, True, False)
    assert "Cancelled 1 schedule." in await ask("/schedules cancel 4", ROOM, user="9")
    assert "Cancelled 1 schedule." in await ask("/schedules cancel all", ROOM)
    before = len(office.desk.channel.calls)
    await office.at("03-03T14:00+01:00")
    assert (office.desk.channel.calls[before:], model.requests) == ([], [])


async def test_after_downtime_a_reminder_says_that_it_is_late_and_repeats_collapse(open_office, model):
    office = await open_office()
    await office.call("create", text="stretch", in_s=600)
    await office.call("create", ROOM, prompt="How are things?", cron=HOURLY)
    model.respond = lambda body: Answer(["All well."])
    await office.away_until("03-05T12:30+01:00")
    assert office.count("stretch") == office.count("This is late. It was due on Monday 2031-03-03 at 12:10") == 1
    assert office.count("All well.", ROOM) == office.count("late. It was due on Monday 2031-03-03 at 13:00", ROOM) == 1
    await office.at("03-05T13:00+01:00")
    assert (office.count("All well.", ROOM), office.count("late", ROOM)) == (2, 1)


async def test_a_fault_while_the_job_is_stored_leaves_the_occurrence_due(open_office, monkeypatch):
    office = await open_office(digest=DIGEST | {"text": "Morning"})
    store = office.desk.store.inbox.store

    def store_and_fail(*arguments, **options):
        store(*arguments, **options)
        raise RuntimeError

    with monkeypatch.context() as patch:
        patch.setattr(office.desk.store.inbox, "store", store_and_fail)
        await office.at("03-04T09:00+01:00")
    assert (await office.desk.tables())["inbox"] == []
    await office.away_until("03-04T09:01+01:00")
    assert (office.count("Morning", ROOM), await office.faults()) == (1, [""])


async def test_a_crash_before_a_stored_occurrence_starts_neither_loses_nor_repeats_it(open_office):
    office = await open_office(digest=DIGEST | {"text": "Morning"})
    office.desk.bot.lanes.paused = True
    await office.at("03-04T09:00+01:00", idle=False)
    assert office.count("Morning", ROOM) == 0
    await office.away_until("03-04T09:00:05+01:00")
    assert office.count("Morning", ROOM) == 1


@pytest.mark.parametrize(
    "moments",
    [
        ["03-29T02:30+01:00", "03-30T01:59+01:00", "03-30T03:00+02:00", "03-30T03:30+02:00"],
        ["10-25T02:30+02:00", "10-26T02:29+02:00", "10-26T02:30+02:00", "10-26T02:30+01:00"],
    ],
)
async def test_a_night_on_which_the_clocks_change_has_one_run(open_office, moments):
    office = await open_office(night=DIGEST | {"cron": "30 2 * * *", "text": "Night"})
    counts = []
    for moment in moments:
        await office.away_until(moment)
        counts.append(office.count("Night", ROOM))
    assert counts == [1, 1, 2, 2]


async def test_edits_of_the_configuration_apply_at_once(open_office):
    office = await open_office(digest=DIGEST | {"text": "One"}, other=DIGEST | {"channel": "else", "text": "Not ours"})
    office.set_clock("03-04T09:00+01:00")
    await office.configure(digest=DIGEST | {"text": "Two"})
    await office.configure(digest=DIGEST | {"text": "Three", "cron": "0,30 9 * * *"})
    assert office.desk.shown(ROOM) == ["Two"]
    await office.at("03-04T09:30+01:00")
    await office.configure()
    await office.at("03-05T09:00+01:00")
    assert office.desk.shown(ROOM) == ["Two", "Three"]
    assert not any(call.route.mentions for call in office.desk.channel.calls)


@pytest.mark.parametrize("deltas", [["NOTHING", "_TO_REPORT"], ["**Nothing to report.**\n"], []])
async def test_a_prompt_with_nothing_to_report_shows_nothing_at_all(open_office, model, deltas):
    office = await open_office(digest=DIGEST | {"prompt": "Any incidents?"})
    # The first answer is slow enough for the typing indicator, if there were one.
    model.script = [Answer(["Let me look."], [("current_time", {})], delay_s=0.5), Answer(deltas)]
    await office.at("03-04T09:00+01:00")
    assert said(model.requests[0]) == ["Any incidents?"]
    assert "answer only NOTHING_TO_REPORT" in str(model.requests[0])
    assert (office.desk.channel.calls, await office.faults(), (await office.desk.tables())["turns"]) == ([], [""], [])
    assert (await office.desk.store.counters.spent_today("schedule:digest")).user_tokens > 0


async def test_a_request_for_approval_is_shown_though_there_is_nothing_to_report(open_office, model):
    office = await open_office(policy={"current_time": "ask"})
    await office.call("create", prompt="Go", in_s=60)
    model.script = [Answer(calls=[("current_time", {})]), Answer(["NOTHING_TO_REPORT"])]
    await office.at("03-03T12:01:30+01:00", idle=False)
    await office.desk.sees("current_time")
    await office.desk.ask("/approve")
    assert (office.count("Nothing to report."), office.count("NOTHING")) == (1, 0)
    assert "Europe/Berlin" in model.requests[-1]["messages"][-1]["content"]


async def test_a_report_is_posted_whole_also_across_a_crash_and_joins_the_conversation(open_office, model):
    office = await open_office(digest=DIGEST | {"prompt": "Any incidents?"})
    model.script = [Answer(["Half", asyncio.Event()]), Answer(["Nothing to report", " but a fire."])]
    await office.at("03-04T09:00+01:00", idle=False)
    await until(lambda: model.requests)
    await office.away_until("03-04T09:00:10+01:00")
    assert [(call.op, call.text) for call in office.desk.channel.calls] == [("send", "Nothing to report but a fire.")]
    await office.desk.ask("Where?", ROOM)
    assert said(model.requests[-1], "assistant") == ["Nothing to report but a fire."]


async def test_a_scheduled_run_makes_no_schedules_and_spends_its_owners_tokens(open_office, model):
    office = await open_office()
    await office.call("create", prompt="Go", in_s=60)
    model.script = [Answer(calls=[("schedule_create", {"prompt": "Go", "in_s": 60})])]
    before = (await office.desk.store.counters.spent_today("1")).user_tokens
    await office.at("03-03T12:02+01:00")
    assert "not in a scheduled run" in model.requests[-1]["messages"][-1]["content"]
    assert (await office.desk.tables())["schedules"] == []
    assert (await office.desk.store.counters.spent_today("1")).user_tokens > before


async def test_a_schedule_has_its_owners_present_rights_and_limits(open_office, model):
    office = await open_office({"limits": {"user_tokens_per_day": 30}})
    await office.call("create", text="stretch", cron=HOURLY)
    await office.call("create", prompt="Go", cron=HOURLY)
    model.requests.clear()
    channel, allowed = office.desk.channel, office.desk.channel.settings
    channel.settings = allowed.model_copy(update={"deny_from": ("1",)})
    before = len(channel.calls)
    await office.at("03-03T13:00+01:00")
    assert (channel.calls[before:], await office.faults()) == ([], ["its owner is no longer allowed here"] * 2)
    runs = [row for row in (await office.desk.tables())["outcomes"] if row["kind"] == "schedule"]
    assert [(row["person"], row["outcome"]) for row in runs] == [("1", "refused")] * 2
    channel.settings = allowed
    await office.at("03-03T14:00+01:00")
    assert (office.count("stretch"), office.count("used up today's tokens"), model.requests) == (1, 1, [])


async def test_runs_do_not_pile_up_behind_a_slow_one(open_office, model):
    office = await open_office(digest=DIGEST | {"cron": "* * * * *", "prompt": "Go"})
    model.script = [Answer([held := asyncio.Event(), "Done"])]
    for minute in range(1, 5):
        await office.at(f"03-03T12:0{minute}+01:00", idle=False)
    assert len(await office.desk.store.inbox.pending_ids()) == 1
    held.set()
    await office.desk.idle()
    await office.at("03-03T12:04:30+01:00")
    assert len(model.requests) == 2


async def test_faults_are_kept_for_the_status_page(open_office, model):
    office = await open_office(digest=DIGEST | {"prompt": "Go"})
    channel = office.desk.channel
    route_to = channel.route_to

    def refuse(chat, thread):
        raise error

    channel.route_to, error = refuse, BadAddress("chat", "is unknown")
    await office.at("03-04T09:00+01:00")
    assert await office.faults() == ["`chat` is unknown"]
    await office.configure(digest=DIGEST | {"prompt": "Go on"})
    error = Unavailable("not now")
    await office.at("03-05T09:00+01:00")
    assert await office.faults() == ["not now"]
    channel.route_to = route_to
    await office.at("03-05T09:00:20+01:00")
    assert (office.desk.shown(ROOM), await office.faults()) == (["ok"], [""])
    model.script = [Answer(status=401)]
    await office.at("03-06T09:00+01:00")
    assert "rejected the bot's key" in (await office.faults())[0]
    channel.fail("send", Forbidden("kicked"))
    await office.at("03-07T09:00+01:00")
    assert await office.faults() == ["kicked"]


async def test_an_unreadable_schedule_costs_only_itself(open_office):
    office = await open_office()
    for text in ("first", "second"):
        await office.call("create", text=text, in_s=60)
    damage = tables.schedules.update().where(tables.schedules.c.id == 1).values(schedule="{")
    await office.desk.services.database.run(lambda db: db.execute(damage))
    await office.at("03-03T12:02+01:00")
    assert (office.count("second"), await office.desk.store.schedules.next_wake()) == (1, None)


async def test_a_reminder_does_not_wait_for_the_reply_that_its_owner_is_getting(open_office, model):
    office = await open_office()
    await office.call("create", text="the oven", in_s=600)
    model.script = [Answer([asyncio.Event()])]
    await office.desk.say("a long task")
    await until(lambda: len(model.requests) == 3)
    await office.at("03-03T12:10:05+01:00", idle=False)
    await office.desk.sees("the oven")


async def test_the_confirmation_outlasts_a_crash(open_office, model):
    office = await open_office()
    model.script = [Answer(calls=[("schedule_create", {"text": "x", "in_s": 600})]), Answer([asyncio.Event()])]
    await office.desk.say("remind me")
    await until(lambda: len(model.requests) == 2)
    await office.away_until("03-03T12:01+01:00")
    assert office.desk.shown()[-1].endswith("ok")
    assert office.count("Schedule 1 is set for Monday 2031-03-03 at 12:10") == 1


async def test_a_scheduled_prompt_does_not_keep_its_owner_from_editing_their_latest_question(open_office, model):
    office = await open_office()
    await office.call("create", prompt="Any news?", in_s=60)
    model.script = [Answer(["Lyon"]), Answer(["No news."]), Answer(["Lima"])]
    await office.desk.ask("capital of Pery?", id="50")
    await office.at("03-03T12:01:05+01:00")
    await office.desk.ask("capital of Peru?", id="50", edited=True)
    assert (office.count("Lyon"), office.count("No news."), office.count("Lima")) == (0, 1, 1)


async def test_a_retry_means_the_typed_question_and_not_a_later_scheduled_prompt(open_office, model):
    office = await open_office()
    await office.call("create", prompt="Any news?", in_s=60)
    await office.desk.ask("What is a comet?")
    await office.at("03-03T12:01:05+01:00")
    assert "Any news?" in said(model.requests[-1])[-1]
    await office.desk.ask("/retry")
    assert said(model.requests[-1])[-1] == "What is a comet?"


@pytest.mark.parametrize(
    ("allow_from", "is_member", "count"), [([], False, 0), ([], True, 1), ([], None, 1), (["1"], False, 0)]
)
async def test_a_schedule_does_not_run_for_an_owner_who_has_left(open_office, allow_from, is_member, count):
    office = await open_office({"allow_from": allow_from, "allow_chats": [ROOM]})
    await office.call("create", ROOM, text="stretch", cron=HOURLY)
    office.desk.channel.has_member = AsyncMock(return_value=is_member)
    await office.at("03-03T13:00+01:00")
    assert office.count("stretch", ROOM) == count


async def test_a_look_up_that_hangs_holds_up_no_other_schedule(open_office):
    office = await open_office({"allow_from": [], "allow_chats": [ROOM]}, digest=DIGEST | {"text": "Morning"})
    await office.call("create", ROOM, text="stretch", in_s=60)
    channel = office.desk.channel
    channel.settings = channel.settings.model_copy(update={"allow_chats": ()})
    channel.with_present_groups, channel.call_timeout_s = lambda route, sender: asyncio.Event().wait(), 0.1
    await office.at("03-03T12:02+01:00")
    await office.at("03-04T09:00+01:00")
    assert (office.count("Morning", ROOM), office.count("stretch", ROOM)) == (1, 0)


async def test_clear_all_is_understood_by_both_commands(open_office):
    office = await open_office()
    await office.call("create", text="stretch", in_s=600)
    assert "Cancelled 1 schedule." in await office.desk.ask("/schedules Clear all")
    await office.desk.store.memory.save(question("k", route=Route(DM, private=True), author=Sender("1")), "tea", 5)
    assert "Forgot 1 fact." in await office.desk.ask("/memory clear all")


async def test_a_refused_schedule_pauses_until_its_owner_is_answered_there_again(open_office, model):
    office = await open_office()
    with_private_chats(office.desk)
    await office.call("create", ROOM, prompt="Go", cron=HOURLY)
    model.requests.clear()
    model.respond = lambda body: Answer(["A poem"])
    office.desk.channel.fail("send", Forbidden("kicked"))
    await office.at("03-03T13:00+01:00")
    assert (office.count("A poem"), office.count("It is paused"), office.count("A poem", ROOM)) == (1, 1, 0)
    assert "(paused until" in await office.desk.ask("/schedules")
    await office.desk.ask("/help", ROOM, user="2")
    await office.away_until("03-03T14:00+01:00")
    await office.at("03-03T15:00+01:00")
    assert (len(model.requests), await office.faults()) == (1, ["kicked"])
    await office.desk.ask("/help", ROOM)
    assert await office.faults() == [""]
    await office.at("03-03T16:00+01:00")
    assert (office.count("A poem", ROOM), office.count("late", ROOM)) == (1, 0)


async def test_a_configured_schedule_stays_paused_across_a_restart(open_office, model):
    office = await open_office(digest=DIGEST | {"prompt": "Go"})
    office.desk.channel.fail("send", Forbidden("kicked"))
    await office.at("03-04T09:00+01:00")
    await office.away_until("03-05T09:00+01:00")
    assert len(model.requests) == 1
    await office.desk.ask("/help", ROOM, user="2")
    await office.at("03-06T09:00+01:00")
    assert len(model.requests) == 2


async def test_a_private_reminder_that_is_refused_goes_nowhere_else(open_office):
    office = await open_office()
    with_private_chats(office.desk)
    await office.call("create", text="the clinic", in_s=60)
    office.desk.channel.fail("send", Forbidden("blocked"))
    await office.at("03-03T12:02+01:00")
    assert (office.count("the clinic"), office.count("the clinic", ROOM)) == (0, 0)


@pytest.mark.parametrize("chat", [DM, ROOM])
@pytest.mark.parametrize("mishap", ["refused", "deleted", "left"])
async def test_a_reminder_that_cannot_be_posted_reaches_its_owner_in_private(open_office, chat, mishap):
    office = await open_office()
    with_private_chats(office.desk)
    await office.call("create", chat, thread="t", text="the parcel", in_s=60)
    channel = office.desk.channel
    if mishap == "refused":
        channel.fail("send", Forbidden("thread not found"))
    elif mishap == "deleted":
        channel.locate = AsyncMock(side_effect=Forbidden("unknown thread"))
        await office.desk.services.database.run(lambda db: db.execute(tables.conversations.update().values(place="")))
    else:
        channel.has_member = AsyncMock(return_value=False)
    await office.at("03-03T12:02+01:00")
    assert (channel.calls[-1].route.chat, channel.calls[-1].route.thread) == (DM, "")
    assert (office.count("the parcel"), office.count("could not post"), office.count("paused")) == (1, 1, 0)
    assert office.count("the parcel", ROOM) == 0


async def test_an_owner_who_has_left_is_told_once_and_no_model_is_called(open_office, model):
    office = await open_office()
    with_private_chats(office.desk)
    await office.call("create", ROOM, prompt="Go", cron=HOURLY)
    model.requests.clear()
    office.desk.channel.has_member = AsyncMock(return_value=False)
    for hour in (13, 14):
        await office.at(f"03-03T{hour}:00+01:00")
    assert (office.count("It is paused"), model.requests) == (1, [])
    assert await office.faults() == ["its owner has left the chat"]


@pytest.mark.parametrize(
    ("texts", "shown"),
    [
        (["All is well.\n\nNOTHING_TO_REPORT"], "All is well."),
        (["**NOTHING_TO_REPORT**\n\nAll is well."], "All is well."),
        (["Mail failed. Others: `NOTHING_TO_REPORT`."], "Mail failed. Others:"),
        (["NOTHING\\_TO\\_REPORT", "Mail failed."], "Mail failed."),
        (["Mail failed.", ""], "Mail failed."),
        (["Let me look.", "Mail failed. Free some space.", "NOTHING_TO_REPORT"], "Mail failed. Free some space."),
        (["Ich sehe nach.", "NOTHING_TO_REPORT"], None),
    ],
)
async def test_a_report_is_never_lost_and_the_marker_is_never_shown(open_office, model, texts, shown):
    office = await open_office(digest=DIGEST | {"prompt": "Any incidents?"})
    model.script = [*(Answer([text], [("current_time", {})]) for text in texts[:-1]), Answer(texts[-1:])]
    await office.at("03-04T09:00+01:00")
    assert [call.text for call in office.desk.channel.calls] == ([shown] if shown else [])


async def test_someone_who_wrote_without_joining_has_not_left(open_office):
    office = await open_office()
    office.desk.channel.has_member = AsyncMock(return_value=False)
    await office.call("create", ROOM, text="stretch", cron=HOURLY)
    await office.at("03-03T13:00+01:00")
    assert office.count("stretch", ROOM) == 1


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_schedule_goes_on_after_a_clock_that_was_ahead_is_corrected(open_office, restarts):
    office = await open_office()
    await office.call("create", text="drink", cron=HOURLY)
    await office.at("03-04T12:30+01:00")
    await (office.away_until if restarts else office.at)("03-03T12:30+01:00")
    # The first of these has already run, as the late one.
    for hour in (13, 14, 15):
        await until(lambda: office._scheduler._looked_at < time.time())
        await office.at(f"03-03T{hour}:00+01:00")
    assert office.count("drink") == 3


async def test_a_prompt_whose_chat_refuses_the_bot_is_paid_for_once(open_office, model):
    office = await open_office()
    await office.call("create", prompt="Go", cron=HOURLY)
    model.requests.clear()
    office.desk.channel.fail("send", Forbidden("blocked"), times=99)
    for hour in (13, 14, 15):
        await office.at(f"03-03T{hour}:00+01:00")
    assert len(model.requests) == 1

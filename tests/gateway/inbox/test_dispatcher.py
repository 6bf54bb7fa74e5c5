"""Several people, commands and faults in one conversation."""

import asyncio

import pytest
from sqlalchemy import text
from structlog.testing import capture_logs

from channels.base import Limit
from channels.inbound import Route, Sender
from channels.markup.page import Segment
from gateway import notices
from gateway.delivery.notifier import CROWD_GATHERS_S, NOTICES_A_MINUTE
from gateway.inbox.dispatcher import Submitter
from gateway.inbox.producer import Origin, Producer
from gateway.turn import turn as turns
from tests.daemon import until
from tests.fakes.model import Answer, prose
from tests.gateway.desk import DM, ROOM, said


def echo(gates):
    """A model that answers `re:<question>`, and for a question in `gates` then waits for that event."""

    def respond(body):
        question = said(body)[-1]
        return Answer([f"re:{question} ", *([gates[question]] if question in gates else [])])

    return respond


async def test_each_turn_starts_from_the_history_as_it_stood_and_is_appended_whole(open_desk, model):
    desk, slow = await open_desk(), asyncio.Event()
    model.respond = echo({"slow": slow})
    await desk.ask("first", ROOM)
    # A question with a file is stored at once, together with the history that it began from.
    await desk.say("", ROOM, files=[desk.file("a.txt", b"slow")])
    await desk.sees("re:slow", ROOM)
    await desk.say("quick", ROOM, user="2")
    await until(lambda: len(desk.bot.lanes.running()) == 1 and len(model.requests) == 3)
    assert said(model.requests[2]) == ["first", "quick"]
    await desk.restart()
    await until(lambda: len(model.requests) == 4)
    assert model.requests[3] == model.requests[1]
    slow.set()
    await desk.idle()
    await desk.ask("last", ROOM)
    assert said(model.requests[-1]) == ["first", "quick", "slow", "last"]
    assert said(model.requests[-1], "assistant") == ["re:first ", "re:quick ", "re:slow "]


async def test_a_pending_approval_silences_nobody_else(open_desk, model):
    desk = await open_desk(agents={"default": {"tool_policy": {"current_time": "ask"}}})
    model.script = [Answer([], [("current_time", {})]), Answer(["for the second"])]
    await desk.say("time?", ROOM)
    await desk.sees("current_time", ROOM)
    await desk.say("hello", ROOM, user="2")
    await desk.sees("for the second", ROOM)


async def test_whoever_waits_is_told_once_and_can_stop_or_be_answered(open_desk, model):
    desk, gate = await open_desk({"limits": {"concurrent_runs_per_chat": 1}}), asyncio.Event()
    model.respond = echo({"long": gate})
    for question, user in (("long", "1"), ("stopped", "2"), ("one", "3"), ("two", "3")):
        await desk.say(question, ROOM, user=user)
    await until(lambda: desk.shown(ROOM).count(notices.WAITING) == 2)
    await desk.say("/stop", ROOM, user="2")
    await desk.sees("Stopped.", ROOM)
    gate.set()
    await desk.idle()
    assert [said(request)[-1] for request in model.requests] == ["long", "one two"]
    assert desk.shown(ROOM).count(notices.WAITING) == 2


async def test_a_crowds_calls_all_go_to_whole_answers(open_desk, model):
    desk, gate = await open_desk({"limits": {"concurrent_runs_per_chat": 2}}), asyncio.Event()
    desk.channel.limits = lambda op, route: [] if op == "typing" else [Limit(route.chat, 6, 600)]
    model.respond = echo({"0": gate, "1": gate})
    await desk.intake.receive(*(desk.message(str(each), ROOM, user=f"u{each}") for each in range(6)))
    await until(lambda: len(model.requests) == 2)
    await asyncio.sleep(2 * CROWD_GATHERS_S)
    gate.set()
    await desk.idle()
    assert sorted(desk.shown(ROOM)) == [f"re:{each}" for each in range(6)]
    assert len(desk.channel.made("send", "edit")) == 6


async def test_sixty_commands_at_once_are_merged(open_desk):
    desk = await open_desk()
    await desk.intake.receive(*(desk.message(command, ROOM) for command in ["/help", "/status"] * 30))
    await desk.idle()
    assert len(desk.shown(ROOM)) <= 3
    assert ("Commands:" in str(desk.shown(ROOM)), "You today" in str(desk.shown(ROOM))) == (True, True)


@pytest.mark.parametrize("command", ["/help", "/retry", "/new"])
async def test_one_members_notices_have_an_allowance_in_a_shared_chat(open_desk, command):
    desk = await open_desk()
    for _ in range(NOTICES_A_MINUTE):
        await desk.ask(command, ROOM)
    for _ in range(10):
        await desk.say(command, ROOM)
        await until(lambda: not desk.bot.lanes.running())
    await desk.say("hello", ROOM, user="2")
    await until(lambda: desk.shown(ROOM)[-1] == "ok")
    assert len(desk.shown(ROOM)) == NOTICES_A_MINUTE + 1


async def test_stop_ends_a_download(open_desk, model):
    desk = await open_desk()
    await desk.say("read this", files=[desk.file("slow.txt", asyncio.Event())])
    await until(lambda: desk.channel.downloads)
    assert (await desk.ask("/stop"), model.requests) == ("Stopped.", [])


@pytest.mark.parametrize("restart", ["before", "after"])
async def test_stop_ends_the_delivery_of_a_finished_answer_for_good(open_desk, model, restart):
    desk = await open_desk()
    model.script = [Answer(["".join(prose(6000))])]
    desk.channel.latency = lambda op: 0.1 if op == "send" else 0

    async def state_is(wanted):
        return wanted in str((await desk.tables())["inbox"][0])

    await desk.say("go")
    await until(lambda: state_is("'state': 'answered'"))
    if restart == "before":
        await desk.restart()
    await desk.say("/stop")
    if restart == "after":
        await until(lambda: state_is("'job': None") if desk.shown()[-1:] == ["Stopped."] else _cut_is_stored(desk))
        await desk.restart()
    await desk.idle()
    assert (desk.shown()[-1], len(model.requests)) == ("Stopped.", 1)
    assert "r1w5999" not in str(desk.shown())


async def _cut_is_stored(desk):
    return any(getattr(job, "max_pages", None) for job in await desk.store.inbox.load([1]))


async def test_a_summary_holds_up_no_question_and_can_be_stopped(open_desk, model):
    desk = await open_desk(agents={"default": {"history_tokens": 200}})
    summarising = Answer(["half a", asyncio.Event()])
    model.respond = lambda body: summarising if "tools" not in body else Answer(["ok"])
    await desk.ask("long ago " * 50)
    await desk.say("lately " * 50)
    await until(lambda: len(model.requests) == 3)
    await desk.say("and now?")
    await until(lambda: desk.shown() == ["ok"] * 3 and not desk.bot.lanes.running())
    assert await desk.ask("/stop") == "Stopped."
    await until(lambda: model.hung_up == 1)


async def test_new_drops_the_askers_waiting_messages_and_waits_for_nobody_else(open_desk, model):
    desk, other = await open_desk(), asyncio.Event()
    model.respond = echo({"mine": asyncio.Event(), "theirs": other})
    await desk.ask("old", ROOM)
    for question, user in (("theirs", "2"), ("mine", "1")):
        await desk.say(question, ROOM, user=user)
        await desk.sees(f"re:{question}", ROOM)
    await desk.say("waiting", ROOM)
    await desk.say("/new", ROOM)
    await desk.sees("fresh conversation", ROOM)
    other.set()
    await desk.idle()
    await desk.ask("fresh", ROOM)
    assert [said(request) for request in model.requests[3:]] == [["fresh"]]
    stored = str(await desk.tables())
    assert not any(word in stored for word in ("re:old", "mine", "waiting"))
    assert "re:theirs" in stored


async def test_a_fault_of_our_own_strands_no_merged_message(open_desk, model, monkeypatch):
    desk = await open_desk()
    with monkeypatch.context() as patch:
        patch.setattr(turns, "admit", None)
        await desk.intake.receive(desk.message("one"), desk.message("two"))
        await desk.idle()
    assert desk.shown() == [notices.INTERNAL]
    assert await desk.ask("three") == "ok"


async def test_an_unreadable_job_is_named_and_costs_only_itself(open_desk, model):
    desk = await open_desk()
    await desk.crash()
    await desk.intake.receive(desk.message("cut short"), desk.message("fine", "2", user="2"))
    await desk.services.database.run(
        lambda db: db.execute(text("UPDATE inbox SET job = substr(job, 1, 40) WHERE id = 1"))
    )
    with capture_logs() as logs:
        await desk.start()
    await desk.idle()
    assert (desk.shown(), desk.shown("2")) == ([], ["ok"])
    assert [(line["table"], line["row"]) for line in logs if "unreadable" in line["event"]] == [("inbox", 1)]
    assert len((await desk.tables())["inbox"][0]["set_aside"]) == 40


async def test_an_unreadable_turn_is_left_out_and_the_conversation_goes_on(open_desk, model):
    desk = await open_desk()
    for question in ("one", "two"):
        await desk.ask(question)
    await desk.services.database.run(lambda db: db.execute(text("UPDATE turn_items SET message = '{' WHERE turn = 1")))
    await desk.ask("three")
    assert said(model.requests[-1]) == ["two", "three"]


async def test_a_banned_persons_draft_is_closed_after_a_crash(open_desk, model):
    desk = await open_desk()
    model.script = [Answer(["working ", asyncio.Event()])]
    await desk.say("go")

    async def draft_is_stored():
        [job] = await desk.store.inbox.load([1])
        return job.progress and job.progress.messages

    await until(draft_is_stored)
    await desk.crash()
    desk.channel.settings = desk.channel.settings.model_copy(update={"deny_from": ("1",)})
    await desk.start()
    await desk.idle()
    assert (desk.shown(), len(model.requests)) == (["Stopped."], 1)


async def test_a_post_to_the_owner_does_not_overtake_one_that_a_standby_stored(open_desk, monkeypatch):
    desk = await open_desk()
    monkeypatch.setattr(desk.store.inbox._scope, "shared", True)
    producer = Producer(desk.channel, desk.store)
    for word, submitter in [("first", Submitter(desk.store.inbox)), ("second", desk.submitter)]:
        await submitter.submit([producer.post(Origin(word, Route(DM), Sender("api:ci")), Segment("answer", word))])
    await desk.bot.dispatcher.scan()
    await desk.idle()
    assert desk.shown() == ["first", "second"]

"""What people take back: deleted messages, edits and forgotten mentions."""

import asyncio
import json
import time

import pytest

from channels.inbound import Deletion, Earlier
from gateway.quoting import MAX_EARLIER_CHARS
from gateway.store.export import exported_turns
from gateway.store.records import Summary
from gateway.store.usage import Selection
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose
from tests.fakes.platform import GROUP, PRIVATE
from tests.gateway.desk import DM, ROOM, open_desk, said  # noqa: F401
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

WORD = "hunter2zebra"


async def delete(desk, *ids, chat=DM):
    await desk.intake.receive(Deletion(chat, ids))
    await desk.idle()


async def stored(desk):
    return repr(await desk.tables())


async def exported(desk):
    return [turn async for turn in exported_turns(desk.services.database, {"stage:1": "bot"}, Selection())]


async def summarise(desk, text):
    """Puts a summary in place of all the turns so far."""
    [conversation] = (await desk.tables())["conversations"]
    job = type("Job", (), {"conversation": conversation["key"]})
    await desk.store.transcript.summarise(job, Summary(text, conversation["sequence"], 1e10), conversation["rewrites"])


async def test_a_deleted_question_leaves_the_store_with_its_answer_and_its_summary(open_desk, model, store_url):  # noqa: F811
    desk = await open_desk(storage={"url": store_url})
    model.script = [Answer(["Hi."]), Answer([f"Noted {WORD}."]), Answer(["Again."])]
    await desk.ask("before")
    secret = await desk.say(f"my password is {WORD}")
    await desk.idle()
    await desk.ask("/retry")
    await summarise(desk, f"The password is {WORD}.")
    await delete(desk, secret)
    assert WORD not in await stored(desk)
    await desk.ask("after")
    assert said(model.requests[-1]) == ["before", "after"]
    assert [turn["question"] for turn in await exported(desk)] == ["before", "after"]


async def test_with_keep_after_new_only_the_export_keeps_it(open_desk, model):  # noqa: F811
    desk = await open_desk(storage={"keep_after_new": True})
    secret = await desk.say(WORD)
    await desk.idle()
    await delete(desk, secret)
    await delete(desk, secret)
    await desk.ask("/retry")
    await desk.ask("after")
    assert (len(model.requests), said(model.requests[-1])) == (2, ["after"])
    assert [(turn["question"], turn["state"]) for turn in await exported(desk)] == [
        (WORD, "deleted"),
        ("after", "complete"),
    ]


async def test_a_turn_that_ends_as_its_deletion_is_taken_up_is_erased_before_its_last_write(open_desk, model):  # noqa: F811
    desk, gate = await open_desk(), asyncio.Event()
    model.script = [Answer(["Noted ", gate, "it."])]
    secret = await desk.say(WORD)
    await desk.sees("Noted")
    job = await desk.store.corrections.delete(Deletion(DM, (secret,)), keep_for_export=False)
    desk.channel.latency = lambda op: 3600
    gate.set()

    async def is_in_history():
        return any(turn["in_history"] for turn in (await desk.tables())["turns"])

    async def is_erased():
        return not await is_in_history()

    await until(is_in_history)
    await desk.submitter.start([job])
    await until(is_erased, timeout_s=5)


async def test_the_other_messages_of_its_question_stay(open_desk, model):  # noqa: F811
    desk = await open_desk()
    first, second = desk.message("one"), desk.message(WORD)
    await desk.intake.receive(first, second)
    await desk.idle()
    await delete(desk, second.id)
    await desk.ask("after")
    assert (said(model.requests[-1]), WORD in await stored(desk)) == (["one", "after"], False)
    await delete(desk, first.id)
    assert [turn["question"] for turn in await exported(desk)] == ["after"]


@pytest.mark.parametrize("crash", [False, True])
async def test_its_reply_stops_and_one_that_waits_is_not_asked(open_desk, model, crash):  # noqa: F811
    desk = await open_desk()
    model.script = [Answer([f"So {WORD} is", asyncio.Event()])]
    running = await desk.say(WORD)
    await desk.sees("So")
    waiting = await desk.say(f"and {WORD}")
    await desk.say("kept")
    if crash:
        await desk.crash()
    await desk.intake.receive(Deletion(DM, (running, waiting)))
    if crash:
        await desk.start()
    await desk.idle()
    assert (desk.shown()[0].endswith("Stopped."), said(model.requests[-1]), len(model.requests)) == (True, ["kept"], 2)
    assert WORD not in await stored(desk)


@pytest.mark.parametrize("how", ["context", "quote"])
@pytest.mark.parametrize("finished", [True, False])
async def test_it_leaves_the_turn_of_somebody_who_read_it(open_desk, model, how, finished):  # noqa: F811
    desk, gate = await open_desk(), asyncio.Event()
    secret = Earlier("m7", "Bob", WORD, author_id="2")
    desk.channel.thread = [secret] if how == "context" else []
    model.script = [Answer(["Bob said ", gate, f"{WORD}."])]
    await desk.say("what did he say?", ROOM, thread="t", quoted=secret if how == "quote" else None)
    await desk.sees("Bob", ROOM)
    if finished:
        gate.set()
        await desk.idle()
    desk.channel.thread = []
    await desk.intake.receive(Deletion(ROOM, ("m7",)))
    gate.set()
    await desk.idle()
    assert (desk.shown(ROOM), WORD in await stored(desk)) == ([f"Bob said {WORD}."], False)
    await desk.ask("next", ROOM, thread="t")
    assert said(model.requests[-1]) == ["what did he say?", "next"]


async def test_the_question_that_waits_behind_a_reader_is_not_given_the_words(open_desk, model):  # noqa: F811
    desk, gate = await open_desk(), asyncio.Event()
    model.script = [Answer(["Bob said ", gate, f"{WORD}."])]
    await desk.say("what did he say?", ROOM, quoted=Earlier("m7", "Bob", WORD, author_id="2"))
    await desk.sees("Bob", ROOM)
    await desk.say("next", ROOM, sent_at=time.time() + 60)
    await desk.intake.receive(Deletion(ROOM, ("m7",)))
    gate.set()
    await desk.idle()
    assert said(model.requests[-1]) == ["what did he say?", "next"]
    assert WORD not in json.dumps(model.requests[-1])


async def test_it_leaves_a_turn_that_waits_for_room_after_a_crash(open_desk, model):  # noqa: F811
    desk = await open_desk()
    desk.channel.thread = [Earlier("m7", "Bob", WORD, author_id="2")]
    model.script = [Answer(["One ", asyncio.Event()]), Answer(["Two ", asyncio.Event()])]
    await desk.say("elsewhere")
    await desk.sees("One")
    # A question with a file is stored as soon as it has been read.
    await desk.say("what did he say?", ROOM, thread="t", files=[desk.file("a.txt", b"a")])
    await desk.sees("Two", ROOM)
    await desk.crash()
    desk.channel.thread = []
    await desk.intake.receive(Deletion(ROOM, ("m7",)))
    model.script = [Answer(["Three ", gate := asyncio.Event()])]
    # Last attempts run one at a time.
    await desk.services.database.run(lambda db: db.exec_driver_sql("UPDATE inbox SET attempts = 4"))
    await desk.start()
    await desk.sees("Three")
    gate.set()
    await desk.idle()
    assert WORD not in await stored(desk)


async def test_a_mention_that_an_edit_adds_to_an_overheard_message_asks(open_desk, model):  # noqa: F811
    desk = await open_desk()
    await desk.ask("first", ROOM, sent_at=time.time() - 60)
    await desk.intake.receive(chatter := desk.message("and the time?", ROOM, addressed=False))
    await desk.idle()
    assert len(model.requests) == 1
    await desk.ask("and the time?", ROOM, id=chatter.id, edited=True)
    assert said(model.requests[-1]) == ["first", "and the time?"]


async def test_deleting_the_bots_message_or_an_unknown_one_changes_nothing(open_desk):  # noqa: F811
    desk = await open_desk()
    await desk.ask("hello", id="q")
    before = await desk.tables()
    await delete(desk, *desk.channel.chats[DM], "unknown")
    await delete(desk, "q", chat=ROOM)
    assert await desk.tables() | {"counters": []} == before | {"counters": []}


async def test_a_message_that_arrives_after_its_deletion_is_not_stored(open_desk, model, store_url):  # noqa: F811
    desk = await open_desk(storage={"url": store_url})
    await delete(desk, "late", chat=ROOM)
    await desk.say(WORD, ROOM, id="late")
    await desk.say(f"{WORD} again", ROOM, id="late", edited=True)
    await desk.ask("next", ROOM)
    assert [said(request) for request in model.requests] == [["next"]]
    assert WORD not in await stored(desk)


@pytest.mark.parametrize("how", ["context", "quote"])
async def test_an_edit_reaches_the_turns_of_others_that_read_the_message(open_desk, model, how):  # noqa: F811
    desk = await open_desk()
    earlier = Earlier("m7", "Bob", f'it is "{WORD}"', author_id="2")
    desk.channel.thread = [earlier] * (how == "context")
    await desk.ask("what did he say?", ROOM, thread="t", quoted=earlier if how == "quote" else None)
    await summarise(desk, f"It is {WORD}.")
    await desk.say("forged", ROOM, thread="t", id="m7", user="3", edited=True, addressed=False)
    assert "forged" not in await stored(desk)
    for text in ("it is half secret", "it is secret"):
        await desk.say(text, ROOM, thread="t", id="m7", user="2", edited=True, addressed=False)
    await desk.ask("after", ROOM, thread="t")
    assert '"Bob": "it is secret"' in model.requests[-1]["messages"][1]["content"]
    assert WORD not in json.dumps(model.requests[-1]) + await stored(desk)


@pytest.mark.parametrize("why", ["cut off", "never read", "replaced"])
async def test_an_edit_reaches_a_quote_that_is_not_in_the_models_history(open_desk, why):  # noqa: F811
    desk = await open_desk()
    start = "x" * MAX_EARLIER_CHARS if why == "cut off" else "it is"
    quoted = Earlier("m7", "Bob", f"{start} {WORD}", author_id="2")
    if why == "never read":
        await desk.ask("", ROOM, quoted=quoted, files=[desk.file("gone.txt", None)])
    else:
        await desk.ask("what did he say?", ROOM, quoted=quoted)
    if why == "replaced":
        await desk.ask("/retry", ROOM)
    before = await desk.tables()
    assert WORD in repr(before)
    await desk.say(f"{start} secret", ROOM, id="m7", user="2", edited=True, addressed=False)
    after = await desk.tables()
    assert WORD not in repr(after)
    assert [turn["in_history"] for turn in after["turns"]] == [turn["in_history"] for turn in before["turns"]]


async def test_a_summary_that_was_begun_before_a_deletion_is_not_kept(open_desk):  # noqa: F811
    desk = await open_desk()
    secret = await desk.say(WORD)
    await desk.idle()
    [conversation] = (await desk.tables())["conversations"]
    history = await desk.store.transcript.history(conversation["key"])
    await delete(desk, secret)
    job = type("Job", (), {"conversation": conversation["key"]})
    await desk.store.transcript.summarise(job, Summary(WORD, 1, 1e10), history.rewrites)
    assert WORD not in await stored(desk)


@pytest.mark.parametrize("is_latest", [True, False])
async def test_an_edit_takes_the_old_wording_out_of_the_history_and_the_summary(open_desk, model, is_latest):  # noqa: F811
    desk = await open_desk()
    await desk.ask(f"it is {WORD}", id="q")
    if not is_latest:
        await desk.ask("another")
    await summarise(desk, f"It is {WORD}.")
    asked = len(model.requests)
    await desk.ask("it is half secret", id="q", edited=True)
    await desk.ask("it is secret", id="q", edited=True)
    await desk.ask("after")
    assert said(model.requests[-1]) == ["it is secret", *["another"] * (not is_latest), "after"]
    assert WORD not in json.dumps(model.requests[asked:])


@only("discord", "slack", "matrix")
@pytest.mark.parametrize("place", [PRIVATE, GROUP], ids=["private", "group"])
async def test_a_deletion_on_the_platform_stops_the_reply_and_is_erased(platform, model, begin, place):
    scene = await begin()
    model.script = [Answer([*prose(5), asyncio.Event()])]
    secret = await platform.say(f"my password is {WORD}", place)
    await until(lambda: platform.text(place).strip())
    await platform.take_back(secret)
    await scene.finished()
    await scene.ask("next", place)
    await until(lambda: not scene.stored(WORD))
    assert WORD not in json.dumps(model.requests[-1])
    scene.assert_closed()


async def test_a_mention_that_an_edit_adds_asks_the_question_once(platform, model, begin):
    scene = await begin()
    forgetful = await platform.say("what time is it?", GROUP, mention=False)
    await scene.sync(GROUP)
    await platform.edit(forgetful, "what time is it?", add_mention=True)
    await scene.finished()
    await platform.repeat(forgetful)
    await scene.sync(GROUP)
    assert [said(request) for request in model.requests] == [["what time is it?"]]


async def test_an_edit_that_arrives_with_its_question_is_not_taken_for_a_repeat(open_desk, model):  # noqa: F811
    desk = await open_desk()
    question = desk.message("old words", ROOM)
    edit = desk.message("new words", ROOM, id=question.id, edited=True)
    await desk.intake.receive(question, edit)
    await desk.idle()
    assert [said(request) for request in model.requests] == [["new words"]]

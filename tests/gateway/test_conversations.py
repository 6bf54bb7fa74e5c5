"""Who is answered, with which history, in which order, and within which limits."""

import asyncio
import base64
import json

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, Place
from tests.gateway.readiness import reload

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
BINARY = "a.bin", "application/octet-stream", bytes(range(256))


def heard(request):
    return json.dumps(request["messages"], ensure_ascii=False)


async def test_a_stranger_is_told_their_id_once_and_the_model_is_not_called(platform, model, begin):
    scene = await begin({"allow_from": [platform.user_id(1)]})
    for _ in range(3):
        await platform.say("let me in", Place(5), user=5)
    await platform.say("let me in", GROUP, user=6)
    await scene.sees(str(platform.user_id(5)), Place(5))
    await scene.sync()
    assert len(platform.messages(Place(5))) == 1
    assert not platform.messages(GROUP)
    assert not model.requests


async def test_a_repeated_delivery_a_bot_and_small_talk_get_no_answer(platform, model, begin):
    scene = await begin()
    message_id = await platform.say("hello", GROUP)
    await scene.finished()
    await platform.repeat(message_id)
    await platform.say("beep", GROUP, user=9, bot=True)
    await platform.say("not for the bot", GROUP, mention=False)
    await scene.sync()
    assert len(model.requests) == 1


@only("telegram")
@pytest.mark.parametrize("scope", ["chat", "user"])
async def test_history_is_separate_by_chat_thread_and_scope_and_survives_a_rename(platform, model, begin, scope):
    scene = await begin({"session_scope": scope})
    await scene.ask("apple", GROUP)
    for place in (Place(), Place(2, group=True, thread=7)):
        await scene.ask("pear", place)
        assert "apple" not in heard(model.requests[-1])
    await scene.ask("plum", GROUP, user=2)
    assert ("apple" in heard(model.requests[-1])) == (scope == "chat")
    await scene.daemon.stop()
    scene.daemon.config["channels"] = {"renamed": scene.daemon.config["channels"]["bot"]}
    scene.daemon.configure({})
    await scene.daemon.start(platform)
    await scene.ask("fig", GROUP)
    assert "apple" in heard(model.requests[-1])


@only("telegram")
async def test_a_chat_overrides_agent_and_respond_and_the_model_hears_who_speaks(platform, model, begin):
    chats = {str(platform.chat_id(GROUP)): {"agent": "pirate", "respond": "always"}}
    scene = await begin({"chats": chats}, agents={"pirate": {"provider": "main", "system_prompt": "Arr."}})
    await scene.ask("ahoy", GROUP, mention=False)
    await scene.ask("why?", GROUP, user=2, reply_to=platform.messages(GROUP)[0].id)
    system, *_, question = model.requests[-1]["messages"]
    assert system["content"] == "Arr."
    assert "[In reply to " in question["content"]
    assert '"ok"]\n[From "' in question["content"]


@only("telegram")
async def test_messages_during_a_reply_wait_and_only_one_senders_burst_merges(platform, model, begin):
    scene, go_on = await begin({"context_messages": 0, "limits": {"concurrent_runs_per_chat": 1}}), asyncio.Event()
    place = Place(2, group=True, thread=7)
    model.script = [Answer(["working ", go_on])]
    await platform.say("first", place)
    await scene.sees("working", place)
    for text, user in (("two", 1), ("three", 1), ("four", 2), ("five", 1)):
        await platform.say(text, place, user=user)
    assert await scene.ask("meanwhile", Place(3), user=3) == "ok"
    go_on.set()
    await scene.finished(5)
    questions = [request["messages"][-1]["content"] for request in model.requests[2:]]
    assert [[w for w in ("two", "three", "four", "five") if w in q] for q in questions] == [
        ["two", "three"],
        ["four"],
        ["five"],
    ]


@only("telegram")
async def test_interrupt_stops_the_askers_own_reply_only(platform, model, begin):
    scene = await begin({"on_busy": "interrupt"})
    model.script = [Answer(["working ", asyncio.Event()])]
    await platform.say("first", GROUP)
    await scene.sees("working", GROUP)
    await scene.ask("someone else", GROUP, user=2)
    assert "Stopped." not in platform.text(GROUP)
    await platform.say("no, wait", GROUP)
    await scene.finished(3)
    assert [shown.text for shown in platform.messages(GROUP)] == ["working\n\nStopped.", "ok", "ok"]


@only("telegram")
async def test_a_full_queue_is_refused_visibly(platform, model, begin):
    scene = await begin({"limits": {"user_messages_per_minute": 1000}})
    model.script = [Answer(["working ", asyncio.Event()])]
    await platform.say("first")
    await scene.sees("working")
    for number in range(105):
        await platform.say(str(number))
    await scene.sync()
    assert platform.text().count("Too many messages are waiting") == 1


async def test_images_and_text_files_are_read_and_the_rest_is_named(platform, model, begin):
    scene = await begin({"max_attachment_mb": 0.001})
    await scene.ask("look", file=("cat.png", "image/png", PNG))
    assert "data:image/png;base64," in heard(model.requests[-1])
    await scene.ask("", file=("notes.txt", "text/plain", "\ufeffcafé notes".encode()))
    assert "]\\ncafé notes" in heard(model.requests[-1])
    assert "not supported: a.bin" in await scene.ask("", file=BINARY)
    assert "big.txt is too large" in await scene.ask("", file=("big.txt", "text/plain", b"x" * 2000))
    assert len(model.requests) == 2


async def test_an_edited_question_is_answered_again_in_the_same_message(platform, model, begin):
    scene, model.script = await begin(), [Answer(["Lyon"]), Answer(["Lima"])]
    message_id = await platform.say("capital of Pery?", GROUP)
    await scene.finished()
    [first] = platform.messages(GROUP)
    await platform.edit(message_id, "capital of Peru?")
    await scene.finished(2)
    assert [(shown.id, shown.text) for shown in platform.messages(GROUP)] == [(first.id, "Lima")]
    assert "Pery" not in heard(model.requests[-1])


async def test_the_model_can_be_asked_about_what_was_said_lately(platform, model, begin):
    opt_in = {"telegram": {"keep_messages": True}, "discord": {"message_content_intent": True}}
    scene = await begin(opt_in.get(platform.type))
    await platform.say("lunch is at one", GROUP, user=2, mention=False)
    await scene.ask("summarise the last hour", GROUP)
    assert "lunch is at one" in heard(model.requests[-1])


@only("telegram")
async def test_older_turns_are_summarised_and_calls_keep_their_results(platform, model, begin):
    scene = await begin(agents={"default": {"history_tokens": 300}})

    def respond(body):
        if body["messages"][0]["content"].startswith("Summarise"):
            return Answer(["THE GIST"])
        return Answer(["word " * 40]) if body["messages"][-1]["role"] == "tool" else Answer([], [("current_time", {})])

    model.respond = respond
    for number in range(8):
        await scene.ask(f"question {number}")
    last = [request for request in model.requests if "tools" in request][-1]
    assert "THE GIST" in heard(last)
    assert "question 0" not in heard(last)
    for request in model.requests:
        calls = [call["id"] for message in request["messages"] for call in message.get("tool_calls") or ()]
        assert calls == [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]


@only("telegram")
async def test_an_overflow_is_met_with_a_summary_and_another_try(platform, model, begin):
    scene = await begin()
    await scene.ask("long ago " * 100)
    model.script = [Answer(status=400, error="maximum context length exceeded"), Answer(["THE GIST"]), Answer(["fits"])]
    assert await scene.ask("and now?") == "ok\nfits"
    assert "THE GIST" in heard(model.requests[-1])
    assert "long ago" not in heard(model.requests[-1])


@only("telegram")
async def test_too_many_messages_are_refused_once_and_others_go_on(platform, model, begin):
    scene = await begin({"limits": {"user_messages_per_minute": 2}})
    await scene.ask()
    await scene.ask()
    for _ in range(3):
        await platform.say("more")
    await scene.sees("too quickly")
    await scene.ask(place=Place(3), user=3)
    assert platform.text().count("too quickly") == 1
    assert len(model.requests) == 3


@only("telegram")
@pytest.mark.parametrize(("limit", "others_served"), [("user_tokens_per_day", True), ("tokens_per_day", False)])
async def test_token_limits_count_estimates_and_survive_a_restart(platform, model, begin, limit, others_served):
    scene = await begin({"limits": {limit: 50}})
    model.script = [Answer(["word " * 60], usage=False)]
    await scene.ask()
    await scene.daemon.stop()
    await scene.daemon.start(platform)
    await scene.ask()
    assert (await scene.ask()).count("used up today's tokens") == 1
    assert (await scene.ask(place=Place(3), user=3) == "ok") == others_served


@only("telegram")
async def test_replies_past_the_concurrency_limit_wait_and_are_told(platform, model, begin):
    scene, go_on = await begin({"limits": {"concurrent_runs": 1}}), asyncio.Event()
    model.script = [Answer(["working ", go_on])]
    await platform.say("first")
    await until(lambda: model.requests)
    await platform.say("second", Place(3), user=3)
    await scene.sees("in the queue", Place(3))
    assert len(model.requests) == 1
    go_on.set()
    await scene.sees("ok", Place(3))


@only("telegram")
async def test_a_stranger_who_tried_a_group_first_is_still_told_their_id(platform, model, begin):
    scene = await begin({"allow_from": [platform.user_id(1)]})
    await platform.say("hello?", GROUP, user=5)
    await platform.say("hello?", Place(5), user=5)
    await until(lambda: str(platform.user_id(5)) in platform.text(Place(5)), 10)
    assert not scene.replies


@only("telegram")
async def test_a_ban_also_drops_what_that_person_has_waiting(platform, model, begin):
    scene, go_on = await begin({"limits": {"concurrent_runs_per_chat": 1}}), asyncio.Event()
    model.script = [Answer(["working ", go_on])]
    for text, user in (("first", 1), ("abuse", 2), ("last", 3)):
        await platform.say(text, GROUP, user=user)
    await scene.sync()
    await reload(scene.daemon, {"channels": {"bot": {"deny_from": [platform.user_id(2)]}}})
    go_on.set()
    await until(lambda: "last" in heard(model.requests[-1]))
    assert "abuse" not in heard(model.requests[-1])


@only("telegram")
async def test_what_was_not_read_is_said_also_when_only_the_last_answer_is_kept(platform, model, begin):
    scene = await begin(agents={"default": {"keep_text_before_tools": False}})
    assert "not supported: a.bin" in await scene.ask("look", file=BINARY)

import asyncio

import aiohttp
from aiohttp import web

from gateway.backends.outside.ag_ui import interrupts
from gateway.backends.outside.ag_ui.thread import Thread
from gateway.backends.outside.backend import MAX_LOADED_TURNS
from tests.conftest import only
from tests.daemon import until
from tests.fakes.remote_agent import FakeRemoteAgent
from tests.gateway.api.caller import Caller, clients
from tests.gateway.turn.backends.support import decide, doctor_says, photo

END = {"type": "RUN_FINISHED"}


def text(delta, message="m"):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": message, "delta": delta}


def interrupted(*asked):
    return END | {"outcome": {"type": "interrupt", "interrupts": list(asked)}}


def config(remote, **keys):
    return {"type": "ag_ui", "url": remote.url} | keys


@only("telegram", "slack")
async def test_a_run_carries_the_asker_the_history_and_the_state(meet, remote, platform):
    chat = await meet(config(remote, headers={"Authorization": "Bearer t0ken-for-agent"}), {"show_reasoning": "full"})
    remote.script = [
        [
            {"type": "THINKING_TEXT_MESSAGE_CONTENT", "delta": "Hmm."},
            {"type": "STATE_SNAPSHOT", "snapshot": {"cart": []}},
            {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/cart/-", "value": "tea"}]},
            {"type": "SOMETHING_NEW"},
            text("One.", "a"),
            {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "find", "delta": '{"q":'},
            {"type": "TOOL_CALL_CHUNK", "delta": "1}"},
            {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "messageId": "r", "content": "found"},
            text("Two.", "b"),
            text("Three.", "c"),
            END,
        ],
        [{"type": "MESSAGES_SNAPSHOT", "messages": [{"id": "z", "role": "assistant", "content": "Whole."}]}, END],
    ]
    shown = await chat.ask("Look", file=photo())
    assert "Hmm." in shown and "One.\n\nTwo.\n\nThree." in shown
    assert (await chat.ask("More")).endswith("Whole.")

    first, second = remote.requests
    assert remote.headers[0]["Authorization"] == "Bearer t0ken-for-agent"
    assert first["forwardedProps"]["draftwire/context"]["user_id"] == str(platform.user_id(1))
    assert [part["type"] for part in first["messages"][0]["content"]] == ["text", "image"]
    assert (second["threadId"], second["state"]) == (first["threadId"], {"cart": ["tea"]})
    assert [message["id"] for message in second["messages"][:-1]] == [first["messages"][0]["id"], "a", "r", "b", "c"]
    assert second["messages"][1]["toolCalls"][0]["function"] == {"name": "find", "arguments": '{"q":1}'}


@only("telegram")
async def test_interrupts_become_a_question_and_then_a_request(meet, remote, platform):
    chat = await meet(config(remote))
    schema = {"type": "object", "properties": {"guests": {"type": "integer"}}}
    question = {"id": "q", "reason": "input_required", "message": "How many?", "responseSchema": schema}
    remote.script = [
        [interrupted({"id": "p", "reason": "confirmation", "message": "Pay the deposit?"}, question)],
        [text("Booked."), {"type": "CUSTOM", "name": "on_interrupt", "value": "Any wishes?"}, END],
        [text("Noted."), END],
    ]
    assert await chat.ask("Book a table") == "How many?"
    await platform.say("4")
    await decide(platform, granted=False)
    await chat.finished(2)
    assert remote.requests[1]["resume"] == [
        {"interruptId": "q", "status": "resolved", "payload": {"guests": 4}},
        {"interruptId": "p", "status": "resolved", "payload": False},
    ]
    assert "Booked.\n\nAny wishes?" in platform.text()
    assert (await chat.ask("A window")).endswith("Noted.")
    assert remote.requests[2]["forwardedProps"]["command"] == {"resume": "A window"}


@only("telegram")
async def test_each_fault_has_a_notice_and_its_cause_is_only_logged(meet, remote, platform):
    chat = await meet(config(remote, idle_timeout_s=1.5))
    faults = [
        (web.Response(status=401, text="raw trouble"), "wants credentials"),
        (web.Response(status=500, text="raw trouble"), "reported an error"),
        (web.Response(status=307, headers={"Location": f"{remote.url}/elsewhere"}), "could not be understood"),
        (web.Response(text="<html>raw trouble", content_type="text/html"), "could not be understood"),
        ([text(7)], "could not be understood"),
        # If the thread kept one of these, every question after it would fail too.
        ([{"type": "TOOL_CALL_RESULT", "toolCallId": []}], "could not be understood"),
        ([{"type": "MESSAGES_SNAPSHOT", "messages": [{"id": "a", "role": "b", "toolCalls": [{}]}]}], "understood"),
        ([interrupted({"id": "a", "responseSchema": "b"})], "could not be understood"),
        ([["raw trouble"]], "could not be understood"),
        ([{"type": "RUN_ERROR", "message": "raw trouble"}], "reported an error"),
        ([END], "without an answer"),
        ([text("Half")], "Half\n\nThe agent's answer broke off"),
        ([text("Slow", "s"), asyncio.Event()], "Slow\n\nThe agent stopped responding"),
    ]
    for answer, notice in faults:
        remote.script = [answer]
        await chat.ask("Hello")
        assert notice in platform.messages()[-1].text
    assert len(remote.requests) == len(faults) and len(remote.requests[6]["messages"]) == 1
    assert "raw trouble" not in platform.text() and "HTTP 500: raw trouble" in chat.daemon.log
    async with aiohttp.ClientSession() as session, session.get(f"{chat.daemon.url}/status.json") as response:
        assert "stopped responding" in (await response.json())["agents"][0]["last_error"]


@only("telegram")
async def test_a_dead_agent_is_named_in_the_chat_and_by_doctor(meet, platform, tmp_path):
    async with FakeRemoteAgent() as gone:
        gone.script = [web.Response(status=403)]
        assert "HTTP 403" in (await doctor_says(config(gone), tmp_path)).message
    assert "cannot be reached" in await (await meet(config(gone))).ask()
    assert (await doctor_says(config(gone), tmp_path)).level == "error"


def test_a_long_thread_loses_whole_turns_and_a_retry_replaces_its_question():
    thread = Thread()
    for number in range(1, 6):
        thread.add_question(f"question {number}", number)
        thread.assistant_message(str(number))["content"] = "x" * 400
    thread.add_question("question 5, again", 5)
    thread.shorten(300)
    assert [message["content"][:17] for message in thread.messages[::2]] == [
        "question 3",
        "question 4",
        "question 5, again",
    ]


def test_a_form_is_answered_line_by_line():
    fields = {"name": {"type": "string"}, "Vegan": {"type": "boolean"}}
    form = {"id": "1", "message": "Who comes?", "responseSchema": {"properties": fields}}
    assert "`Vegan: …`" in interrupts.question_for(form)
    assert interrupts.answered(form, "Name: Ada: the first\n- vegan: Yes")["payload"] == {
        "name": "Ada: the first",
        "Vegan": True,
    }


@only("telegram")
async def test_a_long_conversation_is_not_loaded_whole_for_each_turn(meet, remote, platform):
    chat = await meet(config(remote))
    for number in range(MAX_LOADED_TURNS + 2):
        remote.script = [[text("Yes.", str(number)), END]]
        await chat.ask()
    assert await until(lambda: chat.rows("SELECT through FROM summaries")) == [(MAX_LOADED_TURNS // 2 + 1,)]
    assert len(remote.requests[-1]["messages"]) == 2 * MAX_LOADED_TURNS + 3


@only("telegram")
async def test_a_prompt_that_no_person_sent_is_not_taken_for_their_answer(meet, remote, platform):
    chat = await meet(config(remote), api=clients())
    remote.script = [[interrupted({"id": "q", "reason": "input_required", "message": "Which?"})], [text("Calm."), END]]
    await chat.ask("Delete a server")
    await Caller(chat.daemon, platform).deliver(prompt="Report on all servers")
    assert remote.requests[1]["resume"] == [{"interruptId": "q", "status": "cancelled"}]
    assert remote.requests[1]["messages"][-1]["content"].endswith("Report on all servers")

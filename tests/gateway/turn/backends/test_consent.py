"""A no reaches an outside agent as a no, and only approvers give it a yes."""

import pytest

from gateway.backends.outside.ag_ui import interrupts
from tests.gateway.desk import ROOM
from tests.gateway.turn.backends.test_a2a import task
from tests.gateway.turn.backends.test_ag_ui import END, interrupted, text
from tests.gateway.turn.test_approvals import click

LANGGRAPH = {"metadata": {"langgraph": {}}}


@pytest.fixture
def desk_with(open_desk, remote):
    interface = {"url": f"{remote.url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    remote.card = {"supportedInterfaces": [interface], "capabilities": {"streaming": True}}

    async def start(protocol, channel=None, agent=None, **sections):
        people = {"type": "telegram", "token": "1:a", "allow_from": ["*"], "agent": "outside"} | (channel or {})
        return await open_desk(
            people, agents={"outside": {"type": protocol, "url": remote.url} | (agent or {})}, **sections
        )

    return start


@pytest.mark.parametrize(
    ("asked", "payload"),
    [
        ({"reason": "confirmation"}, False),
        ({"responseSchema": {"type": "boolean"}}, False),
        ({"responseSchema": {"properties": {"approved": {}}}}, {"approved": False}),
        ({"toolCallId": "c"} | LANGGRAPH, False),
    ],
)
@pytest.mark.parametrize("how", ["/deny", "/stop", "expiry"])
async def test_a_denied_stopped_or_expired_request_is_a_no(desk_with, remote, asked, payload, how):
    desk = await desk_with("ag_ui", tools={"approval_timeout_s": 0.01 if how == "expiry" else 600})
    remote.script = [[interrupted({"id": "p", "message": "Pay?"} | asked)], *[[text("Fine.", m), END] for m in "ab"]]
    await desk.say("Pay Ada")
    if how != "expiry":
        await click(desk, how[1:].title())
    await desk.idle()
    await desk.ask("What time is it?")
    resumed = [request for request in remote.requests if "resume" in request]
    assert [run["resume"] for run in resumed] == [[{"interruptId": "p", "status": "resolved", "payload": payload}]]
    assert remote.requests[-1]["messages"][-1]["content"].endswith("What time is it?")
    if "metadata" in asked:
        assert "resume" not in remote.requests[-1]


@pytest.mark.parametrize("kind", [{"isCustomEvent": True}, LANGGRAPH])
@pytest.mark.parametrize(
    ("question", "words", "is_no"),
    [
        *(("Transfer $500?", no, True) for no in ("no", "No!", "no thanks", "No, wait", "don't do it", "Nein.", "нет")),
        ("Do you want to proceed?", "what time is it?", True),
        ("Do you want to proceed?", "yes, but not today", True),
        ("Do you want to proceed?", "Yes, please", False),
        *(
            ("Transfer $500?", no, True)
            for no in ("no don't", "absolutely not", "I wouldn\u2019t", "hold on", "not yet")
        ),
        ("Transfer $500?", "yes", False),
        ("Transfer $500?", "Note it as rent", False),
        ("What would you like on it?", "Cheese, but not onions", False),
        ("Any wishes?", "No sugar", False),
        ("Which month?", "November", False),
    ],
)
def test_langgraph_gets_false_for_a_no_in_words(kind, question, words, is_no):
    answer = interrupts.answered({"id": "q", "message": question} | kind, words)
    assert answer["payload"] == (False if is_no else words)


@pytest.mark.parametrize(("protocol", "agent"), [("a2a", {}), ("a2a", {"approval_pattern": "^May"}), ("ag_ui", {})])
@pytest.mark.parametrize(("user", "decision"), [("1", "Deny"), ("1", "Approve"), ("3", None)])
async def test_only_approvers_answer_a_question_however_it_is_worded(
    desk_with, remote, protocol, agent, user, decision
):
    desk = await desk_with(protocol, {"approvers": ["3"]}, agent)
    question = "Please confirm the refund."
    if protocol == "a2a":
        asking, done = task("INPUT_REQUIRED", question), task("COMPLETED", "Over.")
        remote.script = [[{"result": {"task": asking}}], {"result": asking}, [{"result": {"task": done}}]]
    else:
        remote.script = [[{"type": "CUSTOM", "name": "on_interrupt", "value": question}, END], [text("Over."), END]]
    assert await desk.ask("Refund me", ROOM) == question
    await desk.say("yes", ROOM, user=user)
    if decision:
        await desk.sees("answer: yes", ROOM)
        await click(desk, decision, ROOM, "3")
    await desk.idle()
    last = remote.requests[-1]
    if protocol == "a2a":
        assert last["params"]["message"]["parts"] == [{"text": "no" if decision == "Deny" else "yes"}]
    else:
        assert last["forwardedProps"]["command"] == {"resume": False if decision == "Deny" else "yes"}
    assert desk.shown(ROOM)[-1].endswith("Over.")


@pytest.mark.parametrize(("label", "verdict"), [("Approve", "approve"), ("Deny", "reject")])
async def test_langchains_middleware_gets_a_decision_for_each_call(desk_with, remote, label, verdict):
    desk = await desk_with("ag_ui")
    value = {"action_requests": [{"name": "pay", "args": {"to": name}} for name in ("Ada", "Bob")]}
    remote.script = [[{"type": "CUSTOM", "name": "on_interrupt", "value": value}, END], [text("Over."), END]]
    await desk.say("Pay them")
    await desk.sees("to: Ada")
    await desk.sees("to: Bob")
    await click(desk, label)
    await desk.idle()
    decisions = [{"type": verdict}] * 2
    assert remote.requests[-1]["forwardedProps"]["command"] == {"resume": {"decisions": decisions}}


@pytest.mark.parametrize("state", ["INPUT_REQUIRED", "COMPLETED"])
async def test_an_a2a_answer_in_status_messages_is_shown_whole(desk_with, remote, state):
    desk = await desk_with("a2a")
    updates = [task("WORKING", piece) for piece in ("It is ", "for", "ty-two.")] + [task(state, "")]
    remote.script = [[{"result": {"statusUpdate": each | {"taskId": each["id"]}}} for each in updates]]
    assert await desk.ask() == "It is forty-two."

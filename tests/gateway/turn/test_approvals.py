"""Requests for approval, with a bot in this process."""

import asyncio

import pytest

from channels.base import Content
from channels.errors import Forbidden, Unavailable
from config.redaction import add_secrets
from gateway.store.tables import grants
from gateway.store.upkeep import prune
from gateway.turn.approvals import wording
from gateway.turn.approvals.requests import UNNAMED, ApprovalRequest, Terms
from providers.messages import ToolCall
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, said, with_private_chats

TOOLS = '''
import asyncio
from pathlib import Path

async def order(item: str) -> str:
    """Orders an item."""
    with Path(__file__).with_name("orders").open("a") as orders:
        print(item, file=orders)
    await asyncio.sleep(600 if item == "slow" else 0)
    return f"ordered {item}"

async def refund(item: str) -> str:
    """Refunds an item."""
    return "refunded"
'''
SEND = "Send to the approvers"
ALLOW = "Allow for this conversation"
MODES = ["partial", "multi_message", "off", "stream", "draft"]


@pytest.fixture
def shop(open_desk, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)

    async def start(channel=None, *, mode="partial", agent=None, **limits):
        tools = {"python": {name: f"{tmp_path}/tools.py:{name}" for name in ("order", "refund")}} | limits
        agent = {"tools": ["order", "refund"], "tool_policy": {"*": "ask"}} | (agent or {})
        native = mode if mode in ("stream", "draft") else None
        settings = {"type": "telegram", "token": "1:a", "allow_from": ["*"], "multi_message_delay_ms": 0}
        settings |= {"stream_mode": "partial" if native else mode} | (channel or {})
        desk = await open_desk(settings, tools=tools, agents={"default": agent})
        desk.channel._native = native
        desk.orders = lambda: (tmp_path / "orders").read_text().split() if (tmp_path / "orders").exists() else []
        return desk

    return start


def ordering(*items, text=()):
    return Answer(list(text), [("order", {"item": item}) for item in items])


def buttons(desk, chat=DM):
    shown = [each for each in desk.channel.chats[chat].values() if isinstance(each, Content)]
    return {button.label: button.command for each in shown for button in each.buttons}


async def click(desk, label, chat=DM, user="1"):
    command = await until(lambda: buttons(desk, chat).get(label))
    await desk.say(command, chat, user=user, clicked=True)
    return command


def chat(desk, where=DM):
    return [" ".join(text.split()) for text in desk.shown(where)]


@pytest.mark.parametrize("mode", MODES)
async def test_a_batch_is_one_request_between_the_two_parts_of_the_answer(shop, model, mode):
    desk = await shop(mode=mode)
    model.script = [ordering("tea", "milk", text=["Let me ", "see."]), Answer(["Both ", "done."])]
    await desk.say("go")
    await desk.sees("Waiting for approval")
    request = "May I run order (2 calls)? 1. order item: tea 2. order item: milk"
    assert (chat(desk), desk.orders()) == (["Let me see.", f"{request} Waiting for approval…"], [])
    await click(desk, "Approve")
    await desk.idle()
    assert chat(desk) == ["Let me see.", f"{request} Approved by User1.", "Both done."]
    assert (desk.orders(), buttons(desk), desk.channel.streams) == (["tea", "milk"], {}, {})


@pytest.mark.parametrize("mode", MODES)
async def test_after_a_crash_a_waiting_request_never_started(shop, model, mode):
    desk = await shop(mode=mode)
    model.script = [ordering("tea", text=["Let me see."]), Answer(["Sorry."])]
    await desk.say("go")
    old = await until(lambda: buttons(desk).get("Approve"))
    await until(lambda: stored_messages(desk, 2))
    await desk.restart()
    await desk.idle()
    assert chat(desk) == ["Let me see.", f"May I run order? item: tea {wording.RESTARTED_WAITING}", "Sorry."]
    assert "never started" in said(model.requests[-1], "tool")[0]
    assert (await desk.ask(old, clicked=True), desk.orders()) == ("No such request is waiting.", [])


async def stored_messages(desk, count):
    jobs = await desk.store.inbox.load(await desk.store.inbox.pending_ids())
    return sum(len(job.progress.messages) for job in jobs if job.progress) == count


async def test_after_a_crash_an_approved_call_may_have_run_although_the_chat_never_showed_the_decision(shop, model):
    desk = await shop()
    model.script = [ordering("slow"), Answer([asyncio.Event()]), Answer(["Sorry."])]
    await desk.say("go")
    await desk.sees("Waiting")
    desk.channel.fault = lambda call: Unavailable("down")
    await click(desk, "Approve")
    await until(desk.orders)
    await desk.restart()
    await until(lambda: len(model.requests) == 2)
    desk.channel.fault = lambda call: None
    await desk.restart()
    await desk.idle()
    assert chat(desk) == [f"May I run order? item: slow Approved by User1. {wording.RESTARTED_RUNNING}", "Sorry."]
    assert said(model.requests[-1], "tool") == [
        "The call was approved, and then interrupted. It may or may not have taken effect."
    ]
    assert desk.orders() == ["slow"]


async def test_after_a_crash_a_denied_call_is_still_denied(shop, model, monkeypatch):
    desk, lost = await shop(), asyncio.Event()

    async def never_stored(self, result):
        lost.set()
        await asyncio.Event().wait()

    model.script = [ordering("tea"), Answer(["Sorry."])]
    with monkeypatch.context() as patch:
        patch.setattr("gateway.turn.recorder.Recorder.add_result", never_stored)
        await desk.say("go")
        await click(desk, "Deny")
        await lost.wait()
        # A crash between a send and the storing of its id would leave a copy.
        await desk.bot.outlet.close(30)
        await desk.crash()
    await desk.start()
    await desk.idle()
    assert chat(desk) == ["May I run order? item: tea Denied by User1.", "Sorry."]
    assert said(model.requests[-1], "tool") == ["The call was denied and did not run."]


async def test_a_decision_that_cannot_be_stored_runs_nothing(shop, model, monkeypatch):
    desk = await shop()
    model.script = [ordering("tea"), Answer(["Sorry."])]
    monkeypatch.setattr(desk.store.grants, "add", lambda *arguments: 1 / 0)
    await desk.say("go")
    await click(desk, ALLOW)
    await desk.idle()
    assert (chat(desk)[0].endswith(wording.NOT_STORED), desk.orders()) == (True, [])


async def test_stop_and_silence_run_nothing_and_say_so(shop, model):
    desk = await shop()
    model.script = [ordering("tea"), ordering("milk"), Answer(["Sorry."])]
    await desk.say("go")
    await desk.sees("Waiting")
    await click(desk, "Stop")
    await desk.idle()
    assert chat(desk) == [f"May I run order? item: tea {wording.CANCELLED}", "Stopped."]
    tools = desk.settings.root.tools.model_copy(update={"approval_timeout_s": 0.01})
    desk.settings.root = desk.settings.root.model_copy(update={"tools": tools})
    await desk.ask("again")
    stopped, silent = said(model.requests[-1], "tool")
    assert ("never started" in stopped, "nobody approved" in silent, desk.orders()) == (True, True, [])
    assert chat(desk)[2].endswith(wording.TIMED_OUT)


async def test_an_edited_question_is_answered_below_its_request_in_the_old_messages(shop, model):
    desk = await shop(mode="multi_message")
    model.script = [Answer(["One.\n\nTwo.\n\nThree.\n\nFour."]), ordering("tea", text=["Now."]), Answer(["Done."])]
    question = await desk.say("hello")
    await desk.idle()
    await desk.say("order tea", id=question, edited=True)
    await click(desk, "Approve")
    await desk.idle()
    assert chat(desk) == ["Now.", "May I run order? item: tea Approved by User1.", "Done."]


async def test_neither_the_length_limit_nor_dropping_earlier_text_takes_a_request_away(shop, model):
    desk = await shop({"max_reply_chars": 20}, agent={"keep_text_before_tools": False})
    model.script = [ordering("tea", text=["word " * 20]), Answer(["Done."])]
    await desk.say("go")
    await desk.sees("item: tea")
    await click(desk, "Approve")
    await desk.idle()
    assert chat(desk)[1] == "May I run order? item: tea Approved by User1."


async def test_a_lasting_grant_covers_that_tool_for_that_asker_until_new(shop, model):
    desk = await shop()
    model.script = [ordering("tea"), Answer(["ok"]), ordering("milk"), Answer(["ok"])]
    await desk.say("go", ROOM)
    await click(desk, ALLOW, ROOM)
    await desk.idle()
    await desk.restart()
    await desk.ask("more", ROOM)
    assert (desk.orders(), sum("May I" in text for text in chat(desk, ROOM))) == (["tea", "milk"], 1)
    assert (await desk.ask("/status", ROOM)).endswith("Allowed without asking, for you: order")
    assert (await desk.ask("/status", ROOM, user="2")).endswith("Allowed without asking, for User1: order")

    async def is_asked(answer, user):
        model.script = [answer, Answer(["ok"])]
        await desk.say("go", ROOM, user=user)
        await click(desk, "Deny", ROOM, user)
        await desk.idle()
        return chat(desk, ROOM)[-2]

    mixed = Answer([], [("order", {"item": "jam"}), ("refund", {"item": "tea"})])
    assert await is_asked(mixed, "1") == "May I run refund? item: tea Denied by User1."
    await is_asked(ordering("gold"), "2")
    await desk.ask("/new", ROOM)
    await is_asked(ordering("gold"), "1")
    assert desk.orders() == ["tea", "milk", "jam"]


async def test_a_lasting_grant_ends_with_its_approvers_office_and_with_retention(shop, model):
    desk = await shop({"approvers": ["1"]})
    model.script = [ordering("tea"), Answer(["ok"])]
    await desk.say("go")
    await click(desk, ALLOW)
    await desk.idle()
    assert "Allowed" in await desk.ask("/status")
    desk.channel.settings = desk.channel.settings.model_copy(update={"approvers": ("3",)})
    assert "Allowed" not in await desk.ask("/status")
    await prune(desk.services.database, 1)
    assert (await desk.tables())["grants"]
    await desk.services.database.run(lambda db: db.execute(grants.update().values(granted_at=0)))
    await prune(desk.services.database, 1)
    assert not (await desk.tables())["grants"]


async def test_a_grant_given_after_new_does_not_reach_the_fresh_conversation(shop, model):
    desk = await shop()
    model.script = [ordering("tea"), Answer(["ok"])]
    await desk.say("go", ROOM)
    await desk.sees("Waiting", ROOM)
    await desk.say("/new", ROOM, user="2")
    await desk.sees("fresh conversation", ROOM)
    await click(desk, ALLOW, ROOM)
    await desk.idle()
    assert (desk.orders(), (await desk.tables())["grants"]) == (["tea"], [])


async def test_a_wrong_person_is_told_once_however_often_they_click(shop, model):
    desk = await shop()
    model.script = [ordering("tea"), Answer(["ok"])]
    await desk.say("go", ROOM)
    for label in ("Approve", "Deny", ALLOW) * 5:
        command = await click(desk, label, ROOM, "2")
    await desk.sees("You cannot decide this request, User2. Only the person who asked can.", ROOM)
    await desk.say(command)
    await desk.sees("No such request")
    assert not desk.orders()
    await click(desk, "Approve", ROOM)
    await desk.idle()
    assert [text.split()[0] for text in chat(desk, ROOM)] == ["May", "You", "ok"]


async def test_a_bare_command_counts_only_once_the_request_is_shown(shop, model):
    desk = await shop()
    desk.channel.fault = lambda call: Unavailable("down") if "May I" in call.text else None
    model.script = [ordering("tea"), Answer(["ok"])]
    await desk.say("go")
    await until(lambda: any(call.outcome == "Unavailable" for call in desk.channel.calls))
    await desk.say("/approve")
    await desk.sees("No such request")
    desk.channel.fault = lambda call: None
    await desk.sees("May I")
    await desk.ask("/approve")
    assert desk.orders() == ["tea"]


async def test_long_arguments_are_shortened_openly_and_can_be_seen_whole(shop, model):
    desk = await shop()
    model.script = [ordering("a" * 500 + "END"), Answer(["ok"])]
    await desk.say("go")
    await desk.sees("[203 more characters]")
    assert "END" not in chat(desk)[0]
    assert "This is shortened" in chat(desk)[0]
    await click(desk, "Show all")
    await desk.sees("a" * 500 + "END")
    await click(desk, "Show all")
    await click(desk, "Deny")
    await desk.idle()
    assert (sum("END" in text for text in chat(desk)), desk.orders()) == (1, [])


def test_a_value_cannot_hide_text_or_pass_for_another_argument():
    call = ToolCall(
        "1", "run", {"command": "ls\nsafe: true\u202e\ufe01\r", "x\ny": "", "key": "a" * 295 + "hunter2hunter2"}
    )
    add_secrets(["hunter2hunter2"])
    (_, code, *_), _ = wording.describe([call])
    assert code.text.splitlines()[:3] == ["command: ls", "  | safe: true\\u202e\\ufe01\\r", 'x\\ny: ""']
    assert "hunte" not in code.text


def test_a_large_batch_names_every_tool_and_keeps_the_whole():
    calls = [ToolCall(str(n), "read", {"path": f"file{n}" * 10}) for n in range(50)] + [ToolCall("x", "erase", {})]
    short, whole = wording.describe(calls)
    assert short[0].text == "May I run read (50 calls), erase?"
    assert sum(len(segment.text) for segment in short) < 1500
    assert whole.endswith("51. erase")


async def test_a_request_in_a_private_chat_goes_to_the_approvers(shop, model):
    desk = await shop({"allow_from": ["1"], "approvers": ["3", "4"]})
    with_private_chats(desk)
    model.script = [ordering("tea"), Answer(["Done."])]
    await desk.say("go")
    await desk.sees(wording.MAY_SEND)
    assert (set(buttons(desk)) - {"Stop"}, chat(desk, "3")) == ({SEND, "Deny"}, [])
    await click(desk, SEND)
    await desk.sees("sent this request to the approvers")
    await desk.sees("May I", "4")
    assert list(buttons(desk)) == ["Stop"]
    await desk.say("/approve")
    await desk.sees("Only an approver can")
    await click(desk, "Approve", "3", "3")
    await desk.idle()
    copy = ["For User1 (1) in a private chat: May I run order? item: tea Approved by User3."]
    assert (chat(desk, "3"), chat(desk, "4"), buttons(desk, "4")) == (copy, copy, {})
    assert (chat(desk)[-1], desk.orders()) == ("Done.", ["tea"])


async def test_a_private_copy_lapses_in_its_own_message_after_a_crash(shop, model):
    desk = await shop({"approvers": ["3"]})
    with_private_chats(desk)
    model.script = [ordering("tea"), Answer(["Sorry."])]
    await desk.say("go")
    await click(desk, SEND)
    await until(lambda: stored_messages(desk, 2))
    await desk.restart()
    await desk.idle()
    (copy,) = chat(desk, "3")
    assert (copy.endswith(wording.COPY_LAPSED), buttons(desk, "3")) == (True, {})


async def test_a_request_that_reaches_no_approver_is_denied_at_once(shop, model):
    desk = await shop({"approvers": ["3"]})
    with_private_chats(desk)
    desk.channel.fault = lambda call: Forbidden("never started the bot") if call.route.chat == "3" else None
    model.script = [ordering("tea"), Answer(["Sorry."])]
    await desk.say("go")
    await click(desk, SEND)
    await desk.idle()
    assert chat(desk) == [f"May I run order? item: tea {wording.NO_APPROVER}", "Sorry."]


async def test_a_shared_chat_is_told_that_no_approver_was_reached_and_can_still_decide(shop, model):
    desk = await shop({"approvers": ["3"]})
    model.script = [ordering("tea"), Answer(["Done."])]
    await desk.say("go", ROOM)
    await desk.sees(wording.NOT_SENT_PRIVATELY, ROOM)
    await click(desk, "Approve", ROOM, "3")
    await desk.idle()
    assert desk.orders() == ["tea"]


@pytest.mark.parametrize("present", [True, False])
async def test_in_a_shared_chat_only_absent_approvers_are_asked_privately(shop, model, present):
    desk = await shop({"approvers": ["3"]})
    with_private_chats(desk)

    async def has_member(route, user):
        return present

    desk.channel.has_member = has_member
    model.script = [ordering("tea"), Answer(["Done."])]
    await desk.say("go", ROOM)
    await desk.sees("May I", ROOM if present else "3")
    await click(desk, "Approve", ROOM, "3")
    await desk.idle()
    assert (len(chat(desk, "3")), desk.orders()) == (0 if present else 1, ["tea"])


async def test_a_stranger_who_clicks_is_told_why_it_did_nothing(shop, model):
    desk = await shop({"allow_from": ["1"], "approvers": ["*"]})
    model.script = [ordering("tea")]
    await desk.say("go", ROOM)
    await click(desk, "Approve", ROOM, "2")
    await desk.sees("You cannot decide this request, User2.", ROOM)
    assert not desk.orders()


async def test_a_request_that_names_no_tool_cannot_be_approved_for_good():
    request = ApprovalRequest(None, [ToolCall("1", UNNAMED, {"question": "Pay?"})], Terms())
    assert [button.label for button in request.buttons] == ["Approve", "Deny"]


@pytest.mark.parametrize("ending", ["Deny", "Stop", "silence"])
async def test_private_arguments_stay_private_unless_the_asker_sends_them(shop, model, ending):
    desk = await shop({"admins": ["3"]}, approval_timeout_s=0.01 if ending == "silence" else 600)
    with_private_chats(desk)
    model.script = [ordering("medicine"), Answer(["Sorry."])]
    await desk.say("go")
    if ending != "silence":
        await click(desk, ending)
    await desk.idle()
    assert (chat(desk, "3"), desk.orders()) == ([], [])


@pytest.mark.parametrize("denied", [False, True])
async def test_an_edit_takes_the_place_of_a_request_that_was_not_approved(shop, model, denied):
    desk = await shop()
    model.script = [ordering("tea"), *[Answer(["As you wish."])] * denied, ordering("milk"), Answer(["Done."])]
    question = await desk.say("order tea")
    old = await until(lambda: buttons(desk).get("Approve"))
    if denied:
        await click(desk, "Deny")
        await desk.idle()
    await desk.say("order milk", id=question, edited=True)
    await desk.sees("item: milk")
    await desk.say(old, clicked=True)
    await desk.sees("No such request")
    await click(desk, "Approve")
    await desk.idle()
    assert (desk.orders(), said(model.requests[-1])) == (["milk"], ["order milk"])
    assert not any("tea" in text for text in chat(desk))


@pytest.mark.parametrize("is_open", [True, False])
async def test_an_edit_cancels_a_request_also_after_a_tool_has_run(shop, model, is_open):
    desk, thinking = await shop(agent={"tool_policy": {"refund": "allow", "order": "ask"}}), asyncio.Event()
    model.script = [Answer(calls=[("refund", {"item": "jam"})]), ordering("tea", text=[] if is_open else [thinking])]
    question = await desk.say("order tea")
    await until(lambda: buttons(desk).get("Approve") if is_open else len(model.requests) == 2)
    await desk.say("order milk", id=question, edited=True)
    thinking.set()
    await desk.idle()
    assert any(wording.CANCELLED in text for text in chat(desk))
    assert (desk.orders(), buttons(desk), len(model.requests)) == ([], {}, 2)

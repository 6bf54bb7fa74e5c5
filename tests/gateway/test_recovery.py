"""What a stop or a crash cuts off is finished by the next start, through the real CLI."""

import asyncio
import signal
import time

import pytest

from gateway import notices
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import PRIVATE, WRITES, Place

THREAD = Place(2, group=True, thread=7)
TOOLS = '''
import asyncio, os

async def order(item: str) -> str:
    """Notes each run. A slow item never ends, and poison ends the process."""
    with open("orders", "a") as orders:
        orders.write(item + "\\n")
    if item == "poison":
        os._exit(1)
    await asyncio.sleep(3600 if item == "slow" else 0)
    return f"ordered {item}"
'''


@pytest.fixture
def with_tool(tmp_path):
    """Settings that give the agent the tool `order`."""
    (tmp_path / "tools.py").write_text(TOOLS)
    return {"tools": {"python": {"order": f"{tmp_path}/tools.py:order"}}, "agents": {"default": {"tools": ["order"]}}}


def orders(scene):
    path = scene.daemon.home / "orders"
    return path.read_text().split() if path.exists() else []


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def crash(scene):
    await scene.daemon.kill()
    await scene.daemon.start(scene.platform)


def cut_off(job=1):
    """An answer that stalls after its first words, and again after more once the gate is open."""
    return Answer([*prose(10, job), gate := asyncio.Event(), *prose(10, job, 10), asyncio.Event()]), gate


async def drafting(scene, model, place=PRIVATE):
    """Gives a draft that has been written twice, so its id is stored, and that will never be finished."""
    answer, gate = cut_off()
    model.script.insert(0, answer)
    await scene.platform.say("hello", place)
    await scene.sees("r1w8", place)
    gate.set()
    return await scene.sees("r1w18", place)


@pytest.mark.parametrize("place", [PRIVATE, THREAD], ids=["private", "thread"])
async def test_a_kill_in_mid_reply_ends_in_the_same_message(platform, model, begin, place):
    scene, model.script = await begin(), [Answer(prose(40, job=2))]
    draft = await drafting(scene, model, place)
    await crash(scene)
    await scene.finished()
    assert [(shown.id, words(shown.text)) for shown in platform.screen.values()] == [(draft.id, words(prose(40, 2)))]
    assert model.requests[0]["messages"] == model.requests[1]["messages"]
    scene.assert_closed()


@only("telegram", "discord")
async def test_messages_that_the_new_answer_does_not_need_are_deleted(platform, model, begin):
    scene, gate = await begin(), asyncio.Event()
    model.script = [Answer([*prose(700), gate, "r1w700 ", asyncio.Event()], delay_s=0), Answer(prose(5, job=2))]
    await platform.say("hello")
    await scene.sees("r1w699")
    gate.set()
    await scene.sees("r1w700")
    first, *spare = platform.messages()
    await crash(scene)
    await scene.finished()
    assert spare
    assert [(shown.id, words(shown.text)) for shown in platform.messages()] == [(first.id, words(prose(5, 2)))]


async def test_a_complete_answer_is_delivered_and_not_made_again(platform, model, begin):
    scene, model.script = await begin({"stream_mode": "off"}), [Answer(prose(30))]
    platform.fail("send", "hang")
    await platform.say("hello")
    await until(lambda: platform.count(outcome="hang"))
    await crash(scene)
    await scene.sees("r1w29")
    await scene.ask("next")
    assert (words(platform.text()), len(platform.messages()), len(model.requests)) == (words(prose(30)), 2, 2)
    assert words(model.requests[1]["messages"][2]["content"]) == words(prose(30))


async def test_a_send_that_took_effect_unheard_is_found_or_its_copy_deleted(platform, model, begin):
    scene, model.script = await begin({"stream_mode": "off"}), [Answer(prose(5))]

    def kill_at_the_send(call):
        if call.op == "send" and not platform.screen:
            scene.daemon.process.kill()

    platform.fault = kill_at_the_send
    await platform.say("hello")
    await scene.daemon.process.wait()
    await crash(scene)
    await scene.ask("next")
    await until(lambda: words(platform.text()) == words(prose(5)))
    assert ("possible duplicate" in scene.daemon.log) == (platform.type == "telegram")


@only("slack")
@pytest.mark.parametrize("complete", [False, True])
async def test_the_status_that_a_killed_process_left_in_a_thread_is_cleared(platform, model, begin, complete):
    scene, gate = await begin({"stream_mode": "off"}), asyncio.Event()
    model.script = [Answer([gate, "ok"])]
    await platform.say("hello", THREAD)
    await until(lambda: platform.statuses == {THREAD: "processing"})
    if complete:
        platform.fail("send", "hang")
        gate.set()
        await until(lambda: platform.count(outcome="hang"))
    await crash(scene)
    await until(lambda: platform.statuses == {THREAD: "active"}, 10)
    assert platform.text(THREAD) == "ok"


@only("telegram")
async def test_a_finished_tool_is_not_run_again(platform, model, begin, with_tool):
    scene = await begin(**with_tool)
    model.script = [Answer(prose(5), [("order", {"item": "tea"})]), Answer([asyncio.Event()]), Answer(prose(5, 1, 5))]
    await platform.say("hello")
    await until(lambda: len(model.requests) == 2 and platform.count(op="typing"))
    await crash(scene)
    await scene.finished()
    assert (orders(scene), results(model.requests[2])) == (["tea"], ["ordered tea"])
    assert words(platform.text()) == words(prose(10))


@only("telegram")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_tool_in_flight_is_reported_as_interrupted(platform, model, begin, with_tool, how):
    # With no status message, the kill cannot fall between a send and the storing of its id.
    scene = await begin({"stream_mode": "off"}, recovery={"shutdown_grace_s": 0.1}, **with_tool)
    model.script = [Answer(calls=[("order", {"item": "slow"}), ("order", {"item": "tea"})]), Answer(["Sorry."])]
    await platform.say("hello")
    # The quick tool counts as finished only once its result is stored.
    await until(lambda: len(orders(scene)) == 2 and scene.stored("ordered tea"))
    await scene.daemon.stop(how)
    await scene.daemon.start(platform)
    await scene.finished()
    slow, tea = results(model.requests[1])
    assert ("interrupted" in slow, tea, orders(scene)) == (True, "ordered tea", ["slow", "tea"])
    assert platform.text() == "Sorry."


@only("telegram")
async def test_an_approved_call_that_ran_is_not_shown_as_denied_after_a_crash(platform, model, begin, with_tool):
    with_tool["agents"]["default"]["tool_policy"] = {"order": "ask"}
    scene, model.script = await begin(**with_tool), [Answer(calls=[("order", {"item": "slow"})])]
    await platform.say("hello")
    request = await scene.sees("May I run order")
    await scene.sync()
    platform.fault = lambda call: "502" if call.op == "edit" else None
    await platform.click(request, "Approve")
    await until(lambda: orders(scene))
    await scene.daemon.kill()
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    assert (await scene.sees("Approved by")).id == request.id
    await scene.finished()
    assert "Denied" not in platform.text()


@only("telegram")
async def test_a_message_that_keeps_killing_the_process_is_set_aside_alone(platform, model, begin, with_tool):
    scene, innocent = await begin(recovery={"max_attempts": 2}, **with_tool), Place(3)
    model.respond = lambda body: (
        Answer(calls=[("order", {"item": "poison"})]) if "poison" in str(body["messages"][1]) else Answer(prose(40, 2))
    )
    await drafting(scene, model, innocent)
    await platform.say("poison")
    await scene.daemon.process.wait()
    await scene.daemon.start()
    await scene.daemon.process.wait()
    await scene.daemon.start(platform)
    await scene.sees(notices.SET_ASIDE)
    await scene.sees("r2w39", innocent)
    assert orders(scene) == ["poison"] * 2


@only("telegram")
async def test_a_message_that_has_grown_too_old_gets_a_notice_in_place_of_its_draft(platform, model, begin):
    draft = await drafting(scene := await begin(), model)
    await scene.daemon.kill()
    scene.daemon.configure({"recovery": {"max_age_s": 0.01}})
    await scene.daemon.start(platform)
    await scene.finished()
    assert [(shown.id, shown.text) for shown in platform.messages()] == [(draft.id, notices.TOO_OLD)]
    assert len(model.requests) == 1


@only("telegram", "matrix")
async def test_a_long_pause_is_honoured_across_a_restart(platform, model, begin):
    scene = await begin({"stream_mode": "off"})
    platform.fail("send", "429:4")
    await platform.say("hello")
    await until(lambda: scene.rows("SELECT scope FROM pauses"))
    await crash(scene)
    await scene.sees("ok")
    refused, sent = (call for call in platform.calls if call.op in WRITES)
    assert sent.at - refused.at >= 4


async def test_sigterm_finishes_what_it_can_and_leaves_the_rest_for_the_next_start(platform, model, begin):
    # A single attempt is allowed, so this also shows that an orderly stop does not count as one.
    scene, gate = await begin(recovery={"shutdown_grace_s": 3, "max_attempts": 1}), asyncio.Event()
    model.script = [Answer([*prose(10, job=2), gate, *prose(10, 2, 10)]), Answer(prose(30, job=3))]
    draft = await drafting(scene, model)
    await platform.say("hello", other := Place(3))
    await scene.sees("r2w8", other)
    began_at = time.monotonic()
    scene.daemon.process.terminate()
    await asyncio.sleep(0.3)
    gate.set()
    assert await scene.daemon.process.wait() == 0
    assert 3 <= time.monotonic() - began_at < 10
    assert words(platform.text(other)) == words(prose(20, job=2))
    await scene.daemon.start(platform)
    await scene.finished(2)
    assert [(shown.id, words(shown.text)) for shown in platform.messages()] == [(draft.id, words(prose(30, 3)))]
    assert "Traceback" not in scene.daemon.log
    scene.assert_closed()


async def test_messages_sent_while_it_was_down_are_answered_once(platform, model, begin):
    scene = await begin({"context_messages": 0})
    for place in (PRIVATE, THREAD):
        await scene.ask("before", place)
    await scene.daemon.kill()
    for text, place in (("first", PRIVATE), ("second", PRIVATE), ("third", THREAD)):
        await platform.say(f"missed-{text}", place)
    await scene.daemon.start(platform)

    def asked():
        return "".join(str(request["messages"][-1]) for request in model.requests)

    await until(lambda: asked().count("missed-") == 3 and scene.replies == len(model.requests))
    await crash(scene)
    await scene.ask("after")
    assert (asked().count("before"), asked().count("missed-")) == (2, 3)
    assert asked().index("missed-first") < asked().index("missed-second")


@only("discord", "slack")
async def test_an_edit_counts_though_it_overtakes_the_missed_message_that_it_changes(platform, model, begin):
    scene = await begin({"context_messages": 0})
    await scene.ask("before")
    await scene.daemon.kill()
    missed, serve = await platform.say("capital of Pery?"), platform.serve

    async def serve_history_slowly(request, op, *call):
        response = await serve(request, op, *call)
        if op == "history":
            platform.serve = serve
            await platform.edit(missed, "capital of Peru?")
            await scene.sync()
        return response

    platform.serve = serve_history_slowly
    await scene.daemon.start(platform)
    await scene.finished(2)
    assert model.requests[-1]["messages"][-1]["content"].endswith("capital of Peru?")


@only("discord", "slack")
async def test_what_was_missed_outlives_a_failing_history_a_newer_message_and_another_kill(platform, model, begin):
    scene = await begin()
    await scene.ask("before")
    await scene.daemon.kill()
    await platform.say("missed")
    platform.fault = lambda call: "502" if call.op == "history" else None
    await scene.daemon.start(platform)
    await scene.ask("newer")
    await crash(scene)
    failures = platform.count(outcome="502")
    await until(lambda: platform.count(outcome="502") > failures)
    platform.fault = lambda call: None
    await scene.finished(3)
    assert model.requests[2]["messages"][-1]["content"].endswith("]\nmissed")

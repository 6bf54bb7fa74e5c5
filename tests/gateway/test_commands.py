"""Commands and the Stop button, through the real CLI."""

import asyncio
import json

from tests.conftest import only
from tests.daemon import until
from tests.fakes import mcp_server
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import GROUP, Place

THREAD = Place(2, group=True, thread=7)


def with_mcp(record, **policy):
    agents = {"default": {"tools": ["kit_*"], "tool_policy": policy}}
    return {"tools": {"mcp": {"kit": mcp_server.config(record)}}, "agents": agents}


async def test_stop_closes_the_model_keeps_the_text_and_is_the_askers_or_an_admins(platform, model, begin):
    scene = await begin({"admins": [platform.user_id(3)]})
    for round_, stopper in enumerate((1, 3), 1):
        model.script = [Answer([f"part{round_} ", asyncio.Event()])]
        await platform.say("go", THREAD)
        await scene.sees(f"part{round_}", THREAD)
        await platform.say("!stop", THREAD, user=2, mention=False)
        await scene.sync()
        assert scene.replies == round_ - 1
        await platform.say("/stop", THREAD, user=stopper)
        await scene.finished(round_)
        await until(lambda: model.hung_up == round_)  # noqa: B023
        assert (await scene.sees(f"part{round_}", THREAD)).text.split() == [f"part{round_}", "Stopped."]
    scene.assert_closed()


@only("telegram", "discord", "slack")
async def test_the_stop_button(platform, model, begin):
    scene = await begin()
    model.script = [Answer(["working ", asyncio.Event()])]
    await platform.say("go")
    draft = await scene.sees("working")
    await platform.click(draft, "Stop", user=2)
    await scene.sync(Place(3), user=3)
    assert not scene.replies
    await platform.click(draft, "Stop")
    await scene.finished()
    assert platform.text().split() == ["working", "Stopped."]
    scene.assert_closed()


@only("telegram")
async def test_stop_cancels_a_running_tool(platform, model, begin, tmp_path):
    scene = await begin(**with_mcp(tmp_path / "record", kit_slow="allow"))
    model.script = [Answer(["One moment."], [("kit_slow", {"steps": 60, "step_s": 1})])]
    await platform.say("go")
    assert "60" not in (await scene.sees("Running kit_slow")).text
    await platform.say("!stop")
    await scene.finished()
    assert platform.text().split() == ["One", "moment.", "Stopped."]
    await scene.ask()
    assert [m["role"] for m in model.requests[-1]["messages"]] == ["system", "user", "assistant", "tool", "user"]


@only("telegram")
async def test_the_limit_of_rounds_is_said(platform, model, begin):
    scene = await begin(agents={"default": {"max_tool_rounds": 2}})
    model.respond = lambda body: Answer([], [("current_time", {})])
    assert await scene.ask() == "The reply reached its limit of tool calls."


async def test_new_starts_afresh_even_in_a_thread_of_a_channel_with_admins(platform, model, begin):
    intent = {"message_content_intent": True} if platform.type == "discord" else {}
    scene = await begin({"admins": [platform.user_id(3)]} | intent)
    await scene.ask("apple", THREAD)
    await platform.say("!new", THREAD)
    await scene.sees("fresh conversation", THREAD)
    await scene.ask("plum", THREAD)
    assert "apple" not in json.dumps(model.requests[-1])


@only("telegram")
async def test_retry_replaces_the_last_answer_for_its_asker(platform, model, begin):
    scene = await begin()
    assert await scene.ask("/retry", GROUP) == "There is nothing to answer again."
    model.script = [Answer(["poor"]), Answer(["better"])]
    await scene.ask("question", GROUP)
    assert "Only the person who asked" in await scene.ask("/retry", GROUP, user=2)
    assert "Only the person who asked" in (await scene.ask("/retry", GROUP, user=2)).splitlines()[-1]
    assert (await scene.ask("/retry", GROUP)).endswith("better")
    assert model.requests[1]["messages"] == model.requests[0]["messages"]
    await scene.ask("thanks", GROUP)
    assert [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "assistant"] == ["better"]


@only("telegram")
async def test_model_status_and_help(platform, model, begin):
    async with FakeModel() as other:
        providers = {"big": other.config() | {"model": "large-1"}, "secret": other.config()}
        scene = await begin(providers=providers, agents={"default": {"models": ["big"]}})
        await platform.say("/model secret")
        await scene.sees("no such model")
        await platform.say("/MODEL large-1")
        await scene.sees("now big (large-1)")
        await scene.ask("!new ideas, please")
    assert (len(model.requests), len(other.requests)) == (0, 1)
    await platform.say("/status")
    await scene.sees("Model: big (large-1)\nThis conversation: 10 tokens in, 1 out")
    await platform.say("/start")
    await scene.sees("/retry: Answer the last message again")


@only("telegram", "matrix")
async def test_a_bare_command_in_a_group_is_answered_only_if_it_is_the_bots_own(platform, model, begin):
    scene, prefix = await begin({"context_messages": 0}), "!" if platform.type == "matrix" else "/"
    for text in ("weather Oslo", "new ideas, please", "model"):
        await platform.say(prefix + text, GROUP, mention=False)
    await scene.sees("The model is main", GROUP)
    await scene.ask("hello", GROUP)
    assert len(model.requests) == 1
    assert "Oslo" not in json.dumps(model.requests)
    assert "ideas" not in json.dumps(model.requests)


async def test_stop_in_one_thread_leaves_the_reply_in_another(platform, model, begin):
    scene, other = await begin(), Place(2, group=True, thread=8)
    model.script = [Answer(["working ", asyncio.Event()])]
    await platform.say("go", THREAD)
    await scene.sees("working", THREAD)
    await platform.say("!stop", other)
    await until(lambda: scene.replies or platform.text(other))
    assert platform.text(other) == "There is no reply to stop."
    await platform.say("!stop", GROUP)
    await scene.sees("Stopped.", THREAD)


@only("telegram")
async def test_a_run_of_idle_stops_is_answered_once(platform, model, begin):
    scene = await begin()
    for _ in range(10):
        await platform.say("/stop")
    await scene.sees("no reply to stop")
    assert (await scene.ask()).count("no reply to stop") == 1


@only("telegram")
async def test_stop_does_not_wait_for_a_seat(platform, model, begin):
    scene = await begin({"limits": {"concurrent_runs": 1}})
    model.script = [Answer(["working ", asyncio.Event()])]
    await platform.say("first", Place(3), user=3)
    await scene.sees("working", Place(3))
    await platform.say("second")
    await scene.sees("in the queue")
    await platform.say("/stop")
    await until(lambda: "Stopped." in platform.text(), 10)
    assert len(model.requests) == 1


@only("telegram")
async def test_stop_does_not_wait_for_a_summary(platform, model, begin):
    scene = await begin()
    await scene.ask("long ago " * 100)
    model.script = [Answer(status=400, error="maximum context length exceeded"), Answer(["half a", asyncio.Event()])]
    await platform.say("and now?")
    await until(lambda: len(model.requests) == 3)
    await platform.say("/stop")
    await until(lambda: model.hung_up and platform.text() == "ok\nStopped.", 10)
    await scene.ask()
    assert "long ago" in json.dumps(model.requests[-1])


@only("slack")
async def test_threads_inherit_the_model_chosen_in_their_chat(platform, model, begin):
    async with FakeModel() as other:
        scene = await begin(providers={"big": other.config()}, agents={"default": {"models": ["big"]}})
        await platform.slash("model big", GROUP)
        await scene.sees("now big", GROUP)
        await scene.ask("hello", THREAD)
        assert (len(model.requests), len(other.requests)) == (0, 1)
        await platform.say("!model main", THREAD)
        await scene.sees("now main", THREAD)
        await scene.ask("hello", THREAD)
    assert (len(model.requests), len(other.requests)) == (1, 1)

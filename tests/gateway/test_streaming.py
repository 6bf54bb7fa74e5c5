"""From a person's message to the last edit, through the real CLI and each platform's real SDK."""

import asyncio
import re
from itertools import pairwise

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, WRITES, Place
from tests.real.ollama import ollama  # noqa: F401

THREAD = Place(2, group=True, thread=7)
CODE = ["```python\n", *(f"    r1w{n} = a < b\n" for n in range(200, 700)), "```\n\n"]
TABLE = "| r1w0 | r1w1 | r1w2 |\n|---|---|---|\n| r1w3 | **r1w4** | r1w5 |\n"


async def test_a_draft_grows_in_place_and_a_tool_runs_between_two_streams(platform, model, begin):
    scene, go_on = await begin(metered=True), asyncio.Event()
    model.script = [Answer([*prose(10), go_on], [("current_time", {})]), Answer(prose(30, first=10))]
    await platform.say("what time is it?")
    draft = await scene.sees("r1w8")
    assert ("Stop" in draft.buttons) == (platform.type != "matrix")
    go_on.set()
    await scene.finished()
    assert [(shown.id, words(shown.text)) for shown in platform.messages()] == [(draft.id, words(prose(40)))]
    assert re.search(r"r1w9 ?\n+r1w10", platform.text())
    assert [message["role"] for message in model.requests[1]["messages"]] == ["system", "user", "assistant", "tool"]
    assert platform.count(outcome="429") == platform.count(outcome="refused") == 0
    scene.assert_closed()


async def test_off_sends_the_finished_reply(platform, model, begin):
    scene, go_on = await begin({"stream_mode": "off"}), asyncio.Event()
    model.script = [Answer([*prose(30), go_on])]
    await platform.say("hello")
    await until(lambda: model.requests and (platform.type == "slack" or platform.count(op="typing")))
    go_on.set()
    await scene.finished()
    assert [words(frame) for frame in platform.frames] == [words(prose(30))]


@only("telegram", "discord", "matrix")
async def test_multi_message_sends_each_paragraph_as_it_ends(platform, model, begin):
    scene, go_on = await begin({"stream_mode": "multi_message", "multi_message_delay_ms": 200}), asyncio.Event()
    model.script = [
        Answer([*prose(25), go_on, *prose(15, first=25), "- r1w40\n\n- r1w41\n\n", "```\nr1w42\n\nr1w43\n```"])
    ]
    await platform.say("hello")
    await scene.sees("r1w19")
    go_on.set()
    await scene.finished()
    assert [len(words(shown.text)) for shown in platform.messages()] == [20, 20, 2, 2]
    assert not platform.count(op="edit")
    assert all(b.at - a.at >= 0.2 for a, b in pairwise(call for call in platform.calls if call.op == "send"))


@only("telegram")
async def test_a_provider_that_does_not_stream_gives_the_finished_reply(platform, model, begin):
    scene = await begin(providers={"main": {"streaming": False}})
    model.script = [Answer(prose(10), [("current_time", {})]), Answer(prose(10, first=10))]
    await scene.ask()
    assert [words(frame) for frame in platform.frames] == [words(prose(20))]
    assert not model.requests[0].get("stream")


async def test_long_and_awkward_replies_arrive_whole(platform, model, begin):
    scene = await begin()
    model.script = [Answer(deltas := [*prose(200), *CODE, *prose(600, first=700)], delay_s=0.001)]
    assert words(await scene.ask(place=THREAD)) == words(deltas)
    assert len(platform.messages(THREAD)) > 1
    assert sum(shown.raw.count("    r1w") for shown in platform.messages(THREAD)) == 500
    assert {call.place for call in platform.calls if call.op in WRITES} == {THREAD}

    model.script = [Answer(["😀" * 500] * 10), Answer(list(TABLE), delay_s=0.002)]
    assert (await scene.ask(place=Place(3))).count("😀") == 5000
    assert words(await scene.ask(place=Place(4))) == words(TABLE)
    assert not platform.count(outcome="refused")
    scene.assert_closed()


async def test_a_model_pings_nobody_and_repeats_no_secret(platform, model, begin):
    key = "sk-test-0123456789abcdef"
    scene = await begin({"draft_update_interval_ms": 1}, providers={"main": {"api_key": key}})
    text = f"Hi @everyone @here @room @someone <@1> <@U1> <@&2> <!channel> [x](tg://user?id=1), key {key} done"
    for place in (PRIVATE, GROUP):
        model.script = [Answer(["<thi", "nk>hidden</th", "ink>", *text])]
        assert "key [redacted] done" in await scene.ask(place=place)
    assert not platform.pings
    assert not [frame for frame in platform.frames if "sk-t" in frame or "hidden" in frame or "think>" in frame]


@only("telegram")
@pytest.mark.parametrize(("show", "expected"), [("off", "Yes."), ("status", "Yes."), ("full", "pondering\n\nYes.")])
async def test_reasoning_is_shown_as_configured(platform, model, begin, show, expected):
    scene, go_on = await begin({"show_reasoning": show}), asyncio.Event()
    model.script = [Answer(["Yes."], reasoning=["ponder", "ing", go_on])]
    await platform.say("hello")
    await until(lambda: platform.count(op="typing"))
    meanwhile = {"off": "", "status": "Thinking…", "full": "pondering"}[show]
    await until(lambda: platform.text() == meanwhile)
    go_on.set()
    await scene.finished()
    assert platform.text() == expected


@only("telegram")
async def test_a_slow_platform_does_not_slow_the_model(platform, model, begin):
    scene = await begin()
    platform.fail("send", "hang")
    model.script = [Answer(prose(50), [("current_time", {})]), Answer(["done"])]
    await platform.say("hello")
    await until(lambda: len(model.requests) == 2)
    assert not platform.frames
    assert not scene.replies


@pytest.mark.ollama
@only("telegram")
async def test_a_real_model_makes_the_draft_grow(platform, begin, ollama):  # noqa: F811
    provider = {"base_url": f"{ollama.url}/v1", "model": ollama.model, "max_tokens": 120, "temperature": 0}
    scene = await begin(providers={"main": provider}, agents={"default": {"tools": []}})
    await scene.ask("Tell me a long story about a lighthouse.")
    assert len(platform.messages()) == 1
    assert len({len(frame) for frame in platform.frames}) > 3
    assert len(platform.frames[0]) < 100 < len(platform.text())
    assert not platform.count(outcome="refused")
    scene.assert_closed()

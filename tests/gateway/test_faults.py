"""Failing platforms and failing models, through the real CLI."""

import asyncio

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import GROUP, Place

IDEMPOTENT = ("discord", "matrix")


async def test_each_passing_fault_leaves_the_reply_whole_and_once(platform, model, begin):
    scene = await begin()
    cases = [(op, fault) for op in ("send", "edit") for fault in ("502", "reset", "429:1")] + [("edit", "lost")]
    cases += [("send", "lost")] * (platform.type in IDEMPOTENT) + [("edit", "markup")] * (platform.type != "discord")
    for chat, (op, fault) in enumerate(cases, 10):
        platform.fail(op, fault)
        model.script = [Answer(prose(40))]
        assert words(await scene.ask(place=Place(chat), user=chat)) == words(prose(40)), (op, fault)
        assert fault in [call.outcome for call in platform.calls if call.place == Place(chat)]
    scene.assert_closed()


async def test_a_failed_part_is_retried_and_the_others_are_not(platform, model, begin):
    scene = await begin({"stream_mode": "off"})
    platform.fail("send", "502", skip=1)
    model.script = [Answer(["".join(prose(2500))])]
    assert words(await scene.ask()) == words(prose(2500))
    assert platform.count(op="send") == len(platform.messages()) + 1 > 2


@only("telegram", "discord", "slack")
async def test_a_deleted_draft_is_sent_again(platform, model, begin):
    scene, go_on = await begin(), asyncio.Event()
    model.script = [Answer([*prose(9), go_on, *prose(20, first=9)])]
    await platform.say("hello")
    del platform.screen[(await scene.sees("r1w8")).id]
    go_on.set()
    await scene.finished()
    assert words(platform.text()) == words(prose(29))


async def test_a_blocked_bot_stops_the_model_and_serves_the_next_chat(platform, model, begin):
    scene = await begin()
    platform.fail("send", "blocked")
    model.script = [Answer(["never ", asyncio.Event()]), Answer(["fine"])]
    assert await scene.ask() == ""
    await until(lambda: model.hung_up)
    assert await scene.ask(place=Place(3), user=3) == "fine"
    assert "reply not delivered" in scene.daemon.log
    assert "undeliverable" in scene.daemon.log


@only("telegram", "discord")
async def test_a_ban_on_one_chat_leaves_the_others_running(platform, model, begin):
    scene = await begin()
    platform.fail("edit", "429:50")
    model.script = [Answer(prose(40)), Answer(prose(40, 2))]
    await platform.say("hello")
    await until(lambda: platform.count(outcome="429:50"))
    banned = len(platform.calls)
    assert words(await scene.ask(place=Place(3), user=3)) == words(prose(40, 2))
    assert Place() not in [call.place for call in platform.calls[banned:]]


@only("telegram")
async def test_a_stream_that_keeps_breaking_falls_back_and_opens_once(platform, model, begin):
    async with FakeModel() as spare:
        providers = {"main": {"max_retries": 1}, "spare": spare.config()}
        scene = await begin(providers=providers, agents={"default": {"fallback": ["spare"]}})
        model.respond = lambda body: Answer(prose(20, 9), finish=None, delay_s=0.01)
        spare.script = [Answer(prose(30))]
        assert words(await scene.ask(place=GROUP)) == words(prose(30))
    assert len(model.requests) == 2
    assert len(platform.messages(GROUP)) == 1
    scene.assert_closed()


@only("telegram")
@pytest.mark.parametrize(
    ("answer", "shown", "logged"),
    [
        (Answer(["So far"], finish=None), "So far\n\nThe model's answer broke off.", "truncated"),
        (Answer(status=500, error="disk on fire"), "The model is not available", "disk on fire"),
        (Answer(status=401), "The model's provider rejected the bot's key.", "auth"),
        (Answer([]), "The model gave an empty answer.", "reply finished"),
        (Answer(["Long"], finish="length"), "Long\n\nThe answer was cut off by the token limit.", "length"),
        (Answer([], finish="content_filter"), "The model declined to answer.", "refusal"),
    ],
)
async def test_the_person_is_told_how_the_model_failed(platform, model, begin, answer, shown, logged):
    scene = await begin(providers={"main": {"max_retries": 0}})
    model.script = [answer]
    assert (await scene.ask("my private words")).startswith(shown)
    assert "disk on fire" not in platform.text()
    assert (await scene.ask()).endswith("ok")
    # A reply's last line is logged after its end is stored, but before the next reply begins.
    assert logged in scene.daemon.log
    assert "private words" not in scene.daemon.log


@only("telegram")
async def test_a_fault_of_our_own_keeps_the_text_and_closes_the_draft(platform, model, begin, tmp_path):
    sabotage = tmp_path / "sabotage.py"
    sabotage.write_text("from gateway import notices\n\ndel notices.ending\n\n\ndef unused() -> None: ...\n")
    scene = await begin(tools={"python": {"unused": f"{sabotage}:unused"}})
    model.script = [Answer(prose(20))]
    assert (await scene.ask()).endswith("r1w19.\n\nSomething went wrong in the bot. Please try again.")
    assert "AttributeError" in scene.daemon.log
    scene.assert_closed()

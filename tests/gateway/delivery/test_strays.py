"""On Telegram, the copy that a repeated send leaves is found and deleted, and nothing else is."""

import asyncio
from dataclasses import replace

import pytest

from gateway.delivery.strays import MAX_LOOKS
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Call, Place

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)

WHOLE = {"stream_mode": "off"}
ANSWER = "**Is** 1 < 2 & `x`?\n\n- [yes](https://example.org)\n- 🦊"


def ids(platform, place=PRIVATE):
    return [shown.id for shown in platform.messages(place)]


def lose_next_answer(platform, meanwhile):
    """`meanwhile` runs just before the send takes effect."""

    def fault(call):
        if call.op == "send":
            platform.fault = lambda call: None
            meanwhile(call)
            return "lost"
        return None

    platform.fault = fault


@pytest.mark.parametrize("place", [PRIVATE, Place(2, group=True, thread=7)])
async def test_the_stray_copy_goes_and_its_twins_stay(platform, model, begin, place):
    scene, model.respond = await begin(WHOLE), lambda body: Answer([ANSWER])
    await scene.ask("hello", place)
    [earlier] = ids(platform, place)
    platform.fail("send", "lost")
    platform.fail("find", "lost", skip=1)
    platform.fail("delete", "502")
    await scene.ask("hello", place)
    await until(lambda: len(ids(platform, place)) == 2)
    [*_, deleted] = [call.args["message_id"] for call in platform.calls if call.op == "delete"]
    assert ids(platform, place) == [earlier, str(deleted + 1)]
    assert not any(shown.buttons for shown in platform.messages(place))


async def test_the_draft_that_a_kill_left_goes_also_if_the_search_is_killed(platform, model, begin):
    scene = await begin()
    model.script = [Answer([*prose(5, 9), asyncio.Event()]), Answer(prose(20))]
    await scene.daemon.kill()
    await platform.say("hello")
    for op in ("send", "find"):
        platform.fault = lambda call, op=op: scene.daemon.process.kill() if call.op == op else None
        await scene.daemon.start()
        await scene.daemon.process.wait()
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    await until(lambda: len(ids(platform)) == 1)
    assert words(platform.text()) == words(prose(20))


async def test_what_a_script_sent_with_the_same_token_stays_as_it_was(platform, model, begin):
    scene, theirs = await begin(WHOLE), []

    def script_posts(call):
        sent = platform._on_send(Call(0, "send", call.place, {"chat_id": call.args["chat_id"], "text": "Backup done"}))
        theirs.append(replace(platform.screen[str(sent["message_id"])]))

    lose_next_answer(platform, script_posts)
    await scene.ask()
    await until(lambda: platform.count(op="delete"))
    assert len(ids(platform)) == 2
    assert platform.messages()[:1] == theirs


async def test_a_search_in_a_busy_group_is_bounded(platform, model, begin):
    platform.metered = False
    scene = await begin(WHOLE | {"rate_limit": False})
    lose_next_answer(platform, lambda call: [platform._message(GROUP, platform._user(2)) for _ in range(500)])
    await scene.ask("hello", GROUP)
    await until(lambda: len(ids(platform, GROUP)) == 1 and platform.count(op="delete"))
    assert platform.count(op="find") <= MAX_LOOKS

"""On Telegram, the copy that a repeated send leaves is found and deleted, and nothing else is."""

import asyncio
import base64

import pytest

from gateway.delivery.strays import KEY, MAX_LOOKS, REPLY
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Call, Place
from tests.gateway.api.caller import Caller, clients
from tests.gateway.test_accounting import draftwire

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)

WHOLE = {"stream_mode": "off"}
ANSWER = "**Is** 1 < 2 & `x`?\n\n- [yes](https://example.org)\n- 🦊"


def ids(platform, place=PRIVATE):
    return [shown.id for shown in platform.messages(place)]


async def searched(scene):
    await until(lambda: not scene.rows(f"SELECT key FROM channel_state WHERE key = '{KEY}'"))


def is_reply(call):
    """Whether it is a reply by which a search reads a message."""
    return call.op == "send" and call.args.get("text") == REPLY.plain


def lose_next_answer(platform, meanwhile, how="lost"):
    """`meanwhile` runs just before the send would take effect."""

    def fault(call):
        if call.op == "send":
            platform.fault = lambda call: None
            meanwhile(call)
            return how
        return None

    platform.fault = fault


@pytest.mark.parametrize("place", [PRIVATE, GROUP, Place(2, group=True, thread=7)])
async def test_the_stray_copy_goes_and_its_twins_stay(platform, model, begin, place):
    scene, model.respond = await begin(WHOLE), lambda body: Answer([ANSWER])
    await scene.ask("hello", place)
    [earlier] = ids(platform, place)
    platform.fail("send", "lost")
    platform.fail("find", "lost")
    platform.fail("delete", "502")
    await scene.ask("hello", place)
    await searched(scene)
    deleted = min(call.args["message_id"] for call in platform.calls if call.op == "delete")
    assert ids(platform, place) == [earlier, str(deleted + 1)]
    assert not any(shown.buttons for shown in platform.messages(place))


async def test_the_draft_that_a_kill_left_goes_also_if_the_search_is_killed(platform, model, begin):
    scene = await begin()
    model.script = [Answer([*prose(5, 9), asyncio.Event()])]
    model.respond = lambda body: Answer(prose(20))
    await scene.daemon.kill()
    await platform.say("hello")
    for is_fatal in (lambda call: call.op == "send", is_reply, lambda call: call.op == "delete"):
        platform.fault = lambda call, is_fatal=is_fatal: scene.daemon.process.kill() if is_fatal(call) else None
        await scene.daemon.start()
        await scene.daemon.process.wait()
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    await searched(scene)
    assert len(ids(platform)) == 1
    assert words(platform.text()) == words(prose(20))


async def test_a_page_that_a_kill_left_goes_also_if_the_next_answer_needs_none(platform, model, begin):
    scene = await begin()
    model.script = [Answer([*prose(700, 9), asyncio.Event()]), Answer(prose(20))]
    platform.fault = lambda call: scene.daemon.process.kill() if call.op == "send" and ids(platform) else None
    await platform.say("hello")
    await scene.daemon.process.wait()
    await until(lambda: len(ids(platform)) == 2)
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    await scene.finished()
    await searched(scene)
    assert words(platform.text()) == words(prose(20))


@pytest.mark.parametrize("how", ["lost", "502"])
async def test_what_a_script_sent_with_the_same_token_is_never_changed(platform, model, begin, how):
    scene, theirs = await begin(), []

    def script_posts(call):
        for markup in ({}, {"inline_keyboard": [[{"text": "Restore", "callback_data": "restore"}]]}):
            args = {"chat_id": call.args["chat_id"], "text": "Backup done", "reply_markup": markup}
            theirs.append(platform.screen[str(platform._on_send(Call(0, "send", call.place, args))["message_id"])])

    lose_next_answer(platform, script_posts, how)
    await scene.ask()
    await searched(scene)
    assert len(ids(platform)) == 3
    # Each change, also one that is undone, puts another object on the screen.
    assert all(platform.screen[shown.id] is shown for shown in theirs)


async def test_a_forgotten_persons_reply_is_not_taken_for_the_stray_copy_of_anothers(platform, model, begin):
    scene = await begin(WHOLE)
    await scene.ask("hello", GROUP, user=3)
    [theirs] = ids(platform, GROUP)
    await draftwire(scene.daemon, "forget", "--channel", "bot", "--user", "3", "--yes")
    platform.fail("send", "lost")
    await scene.ask("hello", GROUP)
    await searched(scene)
    await scene.ask("hello", GROUP, reply_to=theirs)
    assert ids(platform, GROUP)[0] == theirs and len(ids(platform, GROUP)) == 3


async def test_a_reply_of_the_search_that_gets_no_answer_goes_too(platform, model, begin):
    scene, faults = await begin(WHOLE), ["lost", "502", "lost"]
    platform.fault = lambda call: faults.pop() if is_reply(call) and faults else None
    platform.fail("send", "lost")
    await scene.ask()
    await searched(scene)
    assert (faults, len(ids(platform))) == ([], 1)
    assert all(call.args["disable_notification"] for call in platform.calls if is_reply(call))


async def test_the_copies_of_a_rich_message_and_of_a_photo_go(platform, model, begin):
    scene = await begin(WHOLE | {"rich_messages": True}, api=clients())
    platform.fail("send", "lost")
    platform.fail("send_file", "lost")
    photo = {"name": "chart.jpg", "content": base64.b64encode(b"\xff\xd8\xff chart").decode()}
    await Caller(scene.daemon, platform).deliver(text="Sums:\n\n| a | b |\n|---|---|\n| 1 | **2** |", files=[photo])
    await searched(scene)
    first, photos = [[call.args for call in platform.calls if call.op == op] for op in ("send", "send_file")]
    assert "rich_message" in first[0] and ["photo" in args for args in photos] == [True, True]
    assert [bool(shown.file) for shown in platform.messages()] == [False, True]


async def test_a_search_in_a_busy_group_is_bounded(platform, model, begin):
    platform.metered = False
    scene = await begin(WHOLE | {"rate_limit": False})
    lose_next_answer(platform, lambda call: [platform._message(GROUP, platform._user(2)) for _ in range(500)])
    await scene.ask("hello", GROUP)
    await searched(scene)
    assert len(ids(platform, GROUP)) == 1
    assert platform.count(op="find") <= MAX_LOOKS
    assert sum(map(is_reply, platform.calls)) == 1

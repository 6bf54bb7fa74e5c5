"""On Telegram, the copy that a repeated send leaves is deleted once its id is revealed, and nothing else is."""

import asyncio

import pytest

from tests.daemon import DRAFTWIRE, until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place

pytestmark = pytest.mark.parametrize("platform", ["telegram"], indirect=True)

WHOLE = {"stream_mode": "off"}
ANSWER = "**Is** 1 < 2 & `x`?\n\n- [yes](https://example.org)\n- 🦊"


def ids(platform, place=PRIVATE):
    return [shown.id for shown in platform.messages(place)]


@pytest.mark.parametrize("place", [PRIVATE, GROUP, Place(2, group=True, thread=7)])
async def test_a_reply_to_the_stray_copy_deletes_it_and_one_to_its_twins_does_not(platform, model, begin, place):
    scene, model.respond = await begin(WHOLE), lambda body: Answer([ANSWER])
    await scene.ask("hello", place)
    platform.fail("send", "lost")
    await scene.ask("hello", place)
    earlier, stray, repeat = ids(platform, place)
    for twin in (earlier, repeat):
        await scene.ask("hello", place, reply_to=twin)
    assert platform.count(op="delete") == 0
    before = ids(platform, place)
    platform.fail("delete", "502")
    await scene.ask("hello", place, reply_to=stray)
    await until(lambda: "stray copy deleted" in scene.daemon.log)
    assert set(before) - set(ids(platform, place)) == {stray}


async def test_a_click_deletes_the_draft_that_a_kill_left_also_after_another_restart(platform, model, begin):
    scene, gate = await begin(), asyncio.Event()
    model.script = [Answer([*prose(5, 9), gate]), Answer(prose(20))]
    platform.fault = lambda call: scene.daemon.process.kill() if call.op == "send" else None
    await platform.say("hello")
    await scene.daemon.process.wait()
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    await scene.finished()
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    stray, _ = platform.messages()
    await platform.click(stray, "Stop")
    await until(lambda: stray.id not in ids(platform))
    assert words(platform.text()) == words(prose(20))


async def test_a_message_that_the_store_does_not_know_stays_unless_its_text_and_time_match(platform, model, begin):
    scene = await begin(WHOLE)
    platform.fail("send", "lost")
    await scene.ask()
    stray, _ = ids(platform)
    shown = platform._wire[stray]
    unknown = {
        "7": shown | {"date": shown["date"] - 8 * 24 * 3600},
        "8": shown | {"text": "Sent by a script with the same token."},
        "9": shown | {"from": {"id": 5, "is_bot": False, "first_name": "Somebody"}},
    }
    for id, message in unknown.items():
        platform._wire[id] = message | {"message_id": int(id)}
        await scene.ask(reply_to=id)
    await scene.ask(reply_to=stray)
    await until(lambda: stray not in ids(platform))
    assert platform.count(op="delete") == 1


async def test_a_forgotten_persons_reply_is_not_taken_for_the_stray_copy_of_anothers(platform, model, begin):
    scene = await begin(WHOLE)
    await scene.ask("hello", GROUP, user=3)
    platform.fail("send", "lost")
    await scene.ask("hello", GROUP)
    theirs, _, _ = ids(platform, GROUP)
    forget = "forget", "--config", scene.daemon.path, "--channel", "bot", "--user", "3", "--yes"
    process = await asyncio.create_subprocess_exec(DRAFTWIRE, *forget)
    assert await process.wait() == 0
    await scene.ask("hello", GROUP, reply_to=theirs)
    await scene.ask("hello", GROUP)
    assert platform.count(op="delete") == 0

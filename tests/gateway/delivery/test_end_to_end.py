"""Files, the length limit and the cut, through a real daemon with its store and the real adapters."""

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words

SENDING = {"default": {"tools": ["send_file"]}}


def files(platform):
    return [(shown.file[0], shown.file[2]) for shown in platform.messages() if shown.file]


def write(*names):
    calls = [("send_file", {"name": name, "content": f"This is {name}."}) for name in names]
    return [Answer(calls=calls), Answer(["Done."])]


async def test_a_kill_between_two_uploads_leaves_each_file_once(platform, model, begin):
    scene, model.script = await begin(agents=SENDING), write("a.txt", "b.txt")
    platform.fail("send_file", "hang", skip=1)
    await platform.say("hello")
    await until(lambda: platform.count(outcome="hang"))
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    await until(lambda: len(files(platform)) == 2)
    await scene.ask("next")
    assert sorted(files(platform)) == [("a.txt", b"This is a.txt."), ("b.txt", b"This is b.txt.")]
    assert ["file" if shown.file else shown.text for shown in platform.messages()] == ["Done.", "file", "file", "ok"]


@only("discord", "matrix")
async def test_a_kill_that_loses_an_uploads_answer_leaves_one_file_where_sends_are_idempotent(platform, model, begin):
    scene, model.script = await begin(agents=SENDING), write("a.txt")
    platform.fault = lambda call: scene.daemon.process.kill() if call.op == "send_file" else None
    await platform.say("hello")
    await scene.daemon.process.wait()
    platform.fault = lambda call: None
    await scene.daemon.start(platform)
    await scene.ask("next")
    assert (platform.count(op="send_file"), len(files(platform))) == (2, 1)


async def test_a_file_that_the_bot_may_not_send_is_named_in_the_chat(platform, model, begin):
    scene, model.script = await begin(agents=SENDING), write("a.txt")
    platform.fail("send_file", "blocked")
    text = await scene.ask()
    assert text.startswith("Done.")
    assert "a.txt was not sent: the bot has no permission" in text
    scene.assert_closed()


@only("telegram")
async def test_a_reply_past_the_limit_comes_whole_as_a_file(platform, model, begin):
    scene, model.script = await begin({"max_reply_chars": 1000}), [Answer(deltas := prose(500), delay_s=0)]
    shown = words(await scene.ask())
    assert 100 < len(shown) < 200
    assert shown == words(deltas)[: len(shown)]
    assert files(platform) == [("reply.md", "".join(deltas).encode())]


@only("telegram")
@pytest.mark.parametrize("killed", [False, True])
async def test_stop_ends_the_posting_of_a_runaway_answer_also_across_a_kill(platform, model, begin, killed):
    scene = await begin({"stream_mode": "off", "max_reply_chars": None})
    model.script = [Answer(["The model goes round and round.\n\n" * 3000], delay_s=0)]
    platform.fail("send", "502", skip=2, times=10_000)
    await platform.say("hello")
    await until(lambda: platform.count(outcome="502"))
    await platform.say("/stop")
    await until(lambda: scene.stored('"max_pages":3'))
    if killed:
        await scene.daemon.kill()
        await scene.daemon.start(platform)
    platform.fault = lambda call: None
    await scene.sees("Stopped.")
    await platform.say("next")
    await scene.sees("ok")
    assert [shown.text[:9] for shown in platform.messages()] == ["The model"] * 3 + ["Stopped.", "ok"]


@only("telegram")
async def test_an_edited_question_replaces_the_answer_and_its_file(platform, model, begin):
    scene = await begin({"max_reply_chars": 10})
    model.script = [Answer(["The first long answer."]), Answer(["The second long answer."])]
    question = await platform.say("hello")
    await scene.finished()
    answer = platform.messages()[0].id
    await platform.edit(question, "hello again")
    await scene.finished(2)
    assert [shown.id for shown in platform.messages() if not shown.file] == [answer]
    assert files(platform) == [("reply.md", b"The second long answer.")]


@only("telegram")
async def test_a_question_that_is_edited_twice_keeps_its_one_answer(platform, model, begin):
    scene, model.script = await begin(), [Answer(["First."]), Answer(["Second."]), Answer(["Third."])]
    question = await platform.say("hello")
    for count, text in enumerate(("hello again", "hello once more"), 1):
        await scene.finished(count)
        await platform.edit(question, text)
    await scene.finished(3)
    assert platform.text() == "Third."

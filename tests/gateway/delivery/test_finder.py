"""Looking for the message of an unanswered send, on a virtual clock."""

import asyncio
import random

import pytest

from channels.errors import OutcomeUnknown, RetryAfter, Unavailable
from channels.inbound import Route
from gateway.delivery.finder import PATIENCE_S
from tests.gateway.delivery.stage import LOST, Live, Stage, stored
from tests.virtual_time import now, on_virtual_clock

THREAD = Route("1", thread="7", private=True)


class Searchable(Stage):
    """Like Slack, it keeps the nonce of a post or a file and none of a stream."""

    def __init__(self, native=None):
        super().__init__("slack", native=native)
        self.marks, self.lives = {}, []
        self.outlet.unclaimed = self._unclaimed

    def begin(self, id=""):
        self.lives.append(live := Live(self, THREAD, id=id))
        return live

    async def send(self, route, content, nonce):
        return await self._call("send", route, content.plain, lambda: self._post(route, content, nonce))

    async def send_file(self, route, file, nonce):
        return await self._call("send_file", route, file.name, lambda: self._post(route, file, nonce))

    async def find_sent(self, route, op, nonce, at):
        mark = None if op == "start_stream" else nonce
        return await self._call("find", route, "", lambda: [id for id in self.chats["1"] if self.marks.get(id) == mark])

    def _post(self, route, shown, nonce):
        self.marks[message_id := str(next(self._ids))] = nonce
        return self._show(route, message_id, shown)

    async def _unclaimed(self, route, message_ids):
        await asyncio.sleep(0.01)
        return [id for id in message_ids if not any(id in live.progress.messages for live in self.lives)]


async def answer(live, text):
    await live.say([f"{word} " for word in text.split()], 0.5)
    return await live.finish()


@on_virtual_clock
async def test_a_look_waits_out_a_rate_limit():
    stage = Searchable()
    stage.fail("send", LOST)
    stage.fail("find", RetryAfter(60, "conversations.replies"))
    assert await answer(stage.begin(), "one two")
    first, second = stage.made("find")
    assert (second.at - first.at >= 60, stage.texts()) == (True, ["one two"])


@on_virtual_clock
async def test_a_restart_between_the_two_looks_does_not_begin_them_again():
    stage = Searchable()
    stage.fail("send", OutcomeUnknown())
    first = stage.begin("a")
    answering = asyncio.create_task(answer(first, "one"))
    while not first.progress.looked_at:
        await asyncio.sleep(0.01)
    answering.cancel()
    first.task.cancel()
    assert await answer(Live(stage, THREAD, id="a", progress=first.progress), "one")
    assert (len(stage.made("find")), stage.texts()) == (2, ["one"])


@on_virtual_clock
async def test_a_reply_is_sent_again_when_only_the_looks_keep_failing():
    stage, began_at = Searchable(), now()
    stage.fail("send", OutcomeUnknown())
    stage.fail("find", Unavailable(), times=1000)
    assert await answer(stage.begin(), "one two")
    assert stage.texts() == ["one two"]
    assert PATIENCE_S < now() - began_at < 2 * PATIENCE_S


@on_virtual_clock
async def test_looks_that_work_do_not_keep_a_failing_send_alive_for_ever():
    stage = Searchable()
    stage.fail("send", OutcomeUnknown(), times=100_000)
    assert not await asyncio.wait_for(answer(stage.begin(), "one"), 4000)


@on_virtual_clock
async def test_a_stream_whose_answer_is_still_on_its_way_is_left_to_its_reply():
    stage = Searchable("stream")
    stage.fail("start_stream", OutcomeUnknown())
    first = asyncio.create_task(answer(stage.begin("a"), "the first answer"))
    while not stage.made("find"):
        await asyncio.sleep(0.01)
    # This start takes effect before the first reply's second look, and is answered after it.
    stage.latency = lambda op: 2 if op == "start_stream" else 0.025
    assert await answer(stage.begin("b"), "the second answer")
    assert await first
    assert sorted(stage.texts()) == ["the first answer", "the second answer"]


@pytest.mark.parametrize("seed", range(30))
@on_virtual_clock
async def test_replies_that_share_a_thread_each_arrive_once_through_faults(seed):
    stage, chance = Searchable("stream" if seed % 3 else None), random.Random(seed)
    stage.fault = lambda call: chance.choice([LOST, LOST, OutcomeUnknown(), Unavailable(), *[None] * 6])
    stage.latency = lambda op: chance.uniform(0, 0.8)
    texts = [f"this is answer {number}" for number in range(4)]
    lives = [stage.begin(text) for text in texts]
    for live, text in zip(lives, texts, strict=True):
        live.reply.attach(stored(text))
    assert all(await asyncio.gather(*map(answer, lives, texts)))
    assert (sorted(stage.texts()), sorted(file.name for file in stage.files())) == (texts, texts)
    assert not stage.streams

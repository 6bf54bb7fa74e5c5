"""Two real processes on PostgreSQL. The platform holds the owner's calls back until the other has done its work."""

import asyncio
import signal

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.matrix_encryption import EncryptingMatrix, Phone
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import PRIVATE, Place
from tests.gateway.api.caller import Caller, clients
from tests.gateway.desk import said
from tests.gateway.readiness import readiness
from tests.gateway.test_replicas import pair  # noqa: F401
from tests.outcomes import replied
from tests.real.postgres import postgres, postgres_url  # noqa: F401

pytestmark = pytest.mark.postgres


class Delay:
    """Stands between the gateway and a fake platform, as a slow network does."""

    def __init__(self, platform):
        self._serve, platform.serve = platform.serve, self._delayed
        self._wanted, self._held, self._released = {}, set(), asyncio.Event()

    def hold(self, place, *ops):
        """The next such call in that chat."""
        self._wanted[place.chat] = ops

    async def freeze(self, daemon):
        await until(lambda: not self._wanted)
        daemon.process.send_signal(signal.SIGSTOP)

    async def land(self):
        self._released.set()
        await until(lambda: not self._held)

    async def _delayed(self, request, op, place, args, answer):
        if place and op in self._wanted.get(place.chat, ()):
            del self._wanted[place.chat]
            self._held.add(id(request))
            await self._released.wait()
        try:
            return await self._serve(request, op, place, args, answer)
        finally:
            self._held.discard(id(request))


def script(model, **answers):
    """Each question has its own answers, one for each attempt."""
    model.respond = lambda body: answers[said(body)[-1]].pop(0)


def endless():
    return Answer(prose(5000), delay_s=0.05)


def chat(platform, place):
    return [(shown.id, shown.text, shown.buttons, shown.open) for shown in platform.messages(place)]


async def test_late_edits_and_sends_are_put_right(platform, model, pair):  # noqa: F811
    owner, other = await pair()
    delay, gate = Delay(platform), asyncio.Event()
    done, growing, stray, threaded = places = Place(1), Place(2), Place(3), Place(4, group=True, thread=7)
    long, short = prose(2500, job=2), prose(30, job=2)
    script(
        model,
        done=[endless(), Answer(["".join(long)])],
        growing=[endless(), Answer([*short, gate])],
        stray=[endless(), Answer(short)],
        threaded=[endless(), Answer(short)],
    )
    delay.hold(done, "edit")
    delay.hold(growing, "edit")
    delay.hold(stray, "send")
    delay.hold(threaded, "send", "start_stream")
    for name, place in zip(("done", "growing", "stray", "threaded"), places, strict=True):
        await platform.say(name, place, user=place.chat)
    await delay.freeze(owner.daemon)
    await other.finished(3)
    await other.sees("r2w29", growing)
    right = [chat(platform, place) for place in places]
    assert len(right[0]) > 1

    await delay.land()
    assert "r1w0" in platform.text(done)
    assert "r1w0" in platform.text(growing)
    if platform.type in ("telegram", "slack"):
        assert len(platform.messages(stray)) == len(platform.messages(threaded)) == 2
    owner.daemon.process.send_signal(signal.SIGCONT)
    await until(lambda: [chat(platform, place) for place in places] == right)
    gate.set()
    await other.finished(4)
    assert [words(platform.text(place)) for place in places] == [words(long), *[words(short)] * 3]
    other.assert_closed()


@only("slack")
async def test_a_replica_that_regains_the_lease_repairs_its_own_calls(platform, model, pair):  # noqa: F811
    tools = {"agents": {"default": {"tool_policy": {"*": "ask"}}}}
    owner, other = await pair({"admins": [platform.user_id(3)]}, api=clients(), **tools)
    delay, caller = Delay(platform), Caller(other.daemon, platform)
    closed, still_open, asking, streamed = places = Place(1), Place(2), Place(3), Place(4, group=True, thread=7)
    script(
        model,
        asking=[Answer([], [("current_time", {})]), Answer(["Not run."])],
        streamed=[endless(), Answer(prose(30, job=2))],
    )
    ids = {place: await caller.post(place, text="step 1", final=False) for place in (closed, still_open)}
    for place, id in ids.items():
        await owner.sees("step 1", place)
        delay.hold(place, "edit")
        await caller.put(id, text="step 2")
    delay.hold(asking, "send")
    await platform.say("asking", asking, user=3)
    delay.hold(streamed, "append_stream")
    await platform.say("streamed", streamed, user=4)
    await delay.freeze(owner.daemon)

    await caller.put(ids[closed], text="step 3", final=True)
    await caller.put(ids[still_open], text="step 3")
    await caller.delivered(ids[closed])
    await other.sees("step 3", still_open)
    await other.finished(2)
    right = [chat(platform, place) for place in places]
    assert await other.daemon.stop() == 0
    await delay.land()
    assert [platform.text(place) for place in ids] == ["step 2"] * 2
    assert chat(platform, asking) != right[2]
    owner.daemon.process.send_signal(signal.SIGCONT)
    await until(lambda: [chat(platform, place) for place in places] == right)


async def test_in_an_encrypted_room_the_owner_makes_the_repair(model, launch, postgres_url):  # noqa: F811
    async with EncryptingMatrix() as matrix:
        matrix.encrypt_room(PRIVATE)
        settings = {"encryption_secret": "a secret for tests, of 32 characters or more", "rate_limit": False}
        owner = await launch(matrix, settings, warm=True, storage={"url": postgres_url})
        other = await launch(matrix, settings, warm=True, storage={"url": postgres_url}, home="other", wait=False)
        await readiness(other, 200)
        delay, phone = Delay(matrix), Phone(matrix)
        model.script = [endless(), Answer(["The whole answer."])]
        phone.share()
        phone.say("hello")
        await until(phone.reads)
        delay.hold(PRIVATE, "send", "edit")
        await delay.freeze(owner)
        await replied(other)
        owners_session = matrix.sent()[-1]["content"]["session_id"]
        await delay.land()
        assert "r1w0" in phone.reads()[-1]
        owner.process.send_signal(signal.SIGCONT)
        await until(lambda: "The whole answer." in phone.reads()[-1])
        assert matrix.sent()[-1]["content"]["session_id"] == owners_session

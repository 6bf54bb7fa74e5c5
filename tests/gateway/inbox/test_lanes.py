"""When jobs run, with no store and no model."""

import asyncio
import time
from functools import partial

import pytest

from channels.inbound import Inbound, Route, Sender
from gateway.inbox import lanes
from gateway.inbox.lanes import Capacity, Lanes
from gateway.job import Question
from gateway.tasks import StopScope, Tasks


class Rig:
    """A job is named by its author's letter and a number, such as `a1`. It runs until `end` is called."""

    def __init__(self, in_lane=8, in_all=100, of_person=3):
        self.room = Capacity(in_lane, in_all, last_attempt=4, of_person=of_person)
        self.told, self.gates, self.scopes, self.seats = [], {}, {}, {}
        self.lanes = Lanes(Tasks(), lambda job: self.room, self._begin, lambda job: self.told.append(job.key))

    def _begin(self, job, merged, seat):
        scope, self.seats[job.key] = StopScope(), seat
        return scope, partial(self._run, job, merged, scope)

    async def _run(self, job, merged, scope):
        name = "+".join(message.text for message in job.messages)
        assert [each.key for each in merged] == name.split("+")[1:]
        self.gates[name], self.scopes[name] = asyncio.Event(), scope
        await self.gates[name].wait()
        del self.gates[name]

    async def add(self, *names, chat="room", **fields):
        for name in names:
            route, author = Route(chat), Sender(name[0])
            message = Inbound(name, route, author, name, 0)
            self.lanes.add(
                Question(key=name, conversation=chat, route=route, author=author, messages=(message,), **fields)
            )
        self.lanes.advance(chat)
        return await self.running()

    async def end(self, name):
        self.gates[name].set()
        return await self.running()

    async def running(self):
        for _ in range(5):
            await asyncio.sleep(0)
        return list(self.gates)


async def test_people_run_side_by_side_and_each_ones_messages_in_order():
    rig = Rig()
    assert await rig.add("a1", "b1") == ["a1", "b1"]
    assert await rig.add("a2", "a3") == ["a1", "b1"]
    assert await rig.add("c1") == ["a1", "b1", "c1"]
    assert await rig.end("a1") == ["b1", "c1", "a2+a3"]
    assert rig.told == []


async def test_a_limit_of_one_keeps_the_order_of_arrival():
    rig = Rig(in_lane=1)
    await rig.add("a1")
    await rig.add("a2", "a3", "b1", "a4")
    assert [await rig.end(name) for name in ("a1", "a2+a3", "b1", "a4")] == [["a2+a3"], ["b1"], ["a4"], []]
    assert rig.lanes.waiting == 0


async def test_whoever_waits_for_others_is_told_once_for_each_wait():
    rig = Rig(in_lane=2)
    await rig.add("a1", "b1", "c1", "d1", "c2")
    await rig.add("c3")
    assert rig.told == ["c1", "d1"]
    assert await rig.end("a1") == ["b1", "c1"]
    assert await rig.end("c1") == ["b1", "d1"]
    assert rig.told == ["c1", "d1", "c2"]


async def test_a_chat_that_waited_for_room_comes_before_a_busy_ones_next_question():
    rig = Rig(in_all=1)
    await rig.add("a1", chat="busy")
    await rig.add("a2", chat="busy")
    await rig.add("b1", chat="quiet")
    assert [await rig.end(name) for name in ("a1", "b1", "a2")] == [["b1"], ["a2"], []]


async def test_a_raised_limit_lets_those_who_wait_begin():
    rig = Rig(in_lane=1)
    await rig.add("a1", "b1")
    rig.room = rig.room._replace(in_lane=2)
    rig.lanes.advance()
    assert await rig.running() == ["a1", "b1"]


async def test_last_attempts_run_one_at_a_time_and_hold_up_nobody_else():
    rig = Rig()
    for name in ("a1", "b1"):
        await rig.add(name, chat=name, attempts=4, started=True)
    assert await rig.add("c1") == ["a1", "c1"]
    assert await rig.end("a1") == ["c1", "b1"]


async def test_a_question_that_was_begun_before_a_crash_takes_in_no_further_message():
    rig = Rig()
    rig.lanes.paused = True
    await rig.add("a1", started=True)
    rig.lanes.paused = False
    assert await rig.add("a2") == ["a1"]


async def test_a_job_waits_for_its_time_unless_a_later_part_is_due():
    rig = Rig()
    assert await rig.add("a1", "b1", not_before=time.time() + 3600) == []
    assert await rig.add("b2") == ["b1+b2"]


async def test_a_waiting_question_is_stopped_without_waiting_for_room():
    rig = Rig(in_lane=1)
    await rig.add("a1", "b1")
    rig.lanes.stop(next(job for job in rig.lanes.current() if job.key == "b1"))
    assert await rig.running() == ["a1", "b1"]
    assert (rig.scopes["a1"].stopped, rig.scopes["b1"].stopped) == (False, True)


async def test_scripts_leave_places_free_for_people():
    rig = Rig(in_all=5)
    for number in range(6):
        await rig.add(f"s{number}", chat=str(number), source="operator")
    assert await rig.add("a1") == ["s0", "s1", "s2", "s3", "a1"]
    assert await rig.end("a1") == ["s0", "s1", "s2", "s3"]
    assert await rig.end("s0") == ["s1", "s2", "s3", "s4"]


@pytest.mark.parametrize("limit", ["in_all", "in_lane"])
async def test_people_go_ahead_of_a_script_which_still_gets_every_fifth_place(limit):
    rig, order = Rig(**{limit: 1}), []
    for name in ("s1", "s2", "s3", "a1", "b1", "c1", "d1", "e1"):
        source = "operator" if name[0] == "s" else "chat"
        running = await rig.add(name, chat=name if limit == "in_all" else "room", source=source)
    while running:
        order += running
        running = await rig.end(*running)
    assert order == ["s1", "a1", "b1", "c1", "d1", "s2", "e1", "s3"]
    assert rig.lanes.askers("room") == rig.lanes.waiting_in_background.total() == 0


async def test_a_scripts_backlog_does_not_fill_a_chats_queue(monkeypatch):
    monkeypatch.setattr(lanes, "MAX_WAITING_IN_LANE", 2)
    monkeypatch.setattr(lanes, "MAX_WAITING", 2)
    rig = Rig(in_lane=1)
    await rig.add("s1", "s2", "s3", source="operator")
    await rig.add("a1")
    assert not rig.lanes.is_full(asked := rig.lanes.queued("room")[-1])
    await rig.add("b1")
    assert rig.lanes.is_full(asked)


async def test_a_job_does_not_wait_for_a_clock_that_was_set_back():
    tomorrow = time.time() + 86_400
    assert await Rig().add("a1", received_at=tomorrow, not_before=tomorrow + 1) == ["a1"]

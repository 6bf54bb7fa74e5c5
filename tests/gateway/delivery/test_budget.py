"""Many replies on one budget."""

import asyncio
import random
from itertools import pairwise

import pytest

from channels.base import Limit
from channels.inbound import Route
from gateway.delivery.budget import Budget, Priority
from gateway.job import BACKGROUND_SHARE
from tests.fakes.model import prose, words
from tests.gateway.delivery.stage import Live, Stage
from tests.virtual_time import now, on_virtual_clock


async def take(budget, limits, priority=Priority.URGENT, since=0.0):
    granted = asyncio.Event()
    with budget.slot(limits, priority, since, granted.set) as slot:
        await granted.wait()
        slot.spent = True
    return now()


async def crowd(stage, routes, *, spread_s, seconds):
    """Gives each reply's wait for its first words and for its final text."""

    async def one(number, route):
        await asyncio.sleep(spread_s * number / len(routes))
        began, live = now(), Live(stage, route)
        await live.say(deltas := prose(int(seconds * 2), number), 0.5)
        ended = now()
        assert await live.finish()
        assert [word for word in words("".join(stage.texts(route.chat))) if word.startswith(f"r{number}w")] == words(
            deltas
        )
        return next(
            call.at for call in stage.calls if call.route == route and call.op != "typing"
        ) - began, now() - ended

    firsts, finals = zip(*await asyncio.gather(*(one(*each) for each in enumerate(routes))), strict=True)
    assert not stage.refused_for_rate()
    return max(firsts), max(finals)


def private_chats(count):
    return [Route(str(number), private=True) for number in range(count)]


@on_virtual_clock
async def test_urgent_goes_first_then_the_stalest_draft_then_typing():
    budget, limits = Budget(), [Limit("chat", 1, 1)]
    await take(budget, limits)
    asked = [(Priority.TYPING, 0), (Priority.DRAFT, 5), (Priority.DRAFT, 2), (Priority.URGENT, 9)]
    times = await asyncio.gather(*(take(budget, limits, *rank) for rank in asked))
    assert times == sorted(times, reverse=True)


@pytest.mark.parametrize(("rate_limit", "seconds"), [(True, 19), (2, 9), (0.25, 78), (False, 0)])
@on_virtual_clock
async def test_rate_limit_scales_or_lifts_the_windows(rate_limit, seconds):
    budget, began = Budget(rate_limit), now()
    for _ in range(40):
        await take(budget, [Limit("chat", 2, 1)])
    assert now() - began == pytest.approx(seconds, abs=0.1)


@on_virtual_clock
async def test_a_pause_holds_even_with_the_budget_lifted():
    budget, began = Budget(False), now()
    budget.pause("chat", 30)
    assert await take(budget, [Limit("other", 5, 5)]) == began
    assert await take(budget, [Limit("chat", 5, 5)]) >= began + 30


@on_virtual_clock
async def test_idle_windows_are_let_go():
    budget = Budget()
    for chat in range(100):
        await take(budget, [Limit(str(chat), 5, 5)])
    await asyncio.sleep(60)
    await take(budget, [Limit("one", 5, 5)])
    assert len(budget._windows) == 1


@on_virtual_clock
async def test_a_long_window_is_spread_evenly_and_keeps_a_slot_for_the_end():
    stage = Stage()
    _, final = await crowd(stage, [Route("group")], spread_s=0, seconds=200)
    assert final < 0.2
    assert max(b.at - a.at for a, b in pairwise(stage.made("edit"))) < 3.5


@on_virtual_clock
async def test_topics_of_one_chat_share_its_budget():
    first, final = await crowd(Stage(), [Route("group", str(topic)) for topic in range(3)], spread_s=1, seconds=150)
    assert first < 0.2
    assert final < 1


@on_virtual_clock
async def test_overload_for_minutes_costs_drafts_only_even_with_jitter():
    stage, jitter = Stage(), random.Random(1)
    stage.latency = lambda op: jitter.uniform(0.005, 0.15)
    first, final = await crowd(stage, private_chats(150), spread_s=20, seconds=120)
    assert first < 1
    assert final < 1
    drafts = [len(stage.made("edit", chat=str(chat))) for chat in range(150)]
    assert min(drafts) > 0.7 * max(drafts)


@on_virtual_clock
async def test_drafts_leave_room_for_final_writes_under_per_minute_limits():
    first, final = await crowd(Stage("slack"), private_chats(20), spread_s=2, seconds=150)
    assert first < 0.2
    assert final < 2


@on_virtual_clock
async def test_replies_past_the_allowance_of_streams_are_edited_rather_than_kept_waiting():
    stage = Stage("slack", native="stream")
    first, _ = await crowd(stage, private_chats(30), spread_s=2, seconds=20)
    assert first < 0.2
    assert (len(stage.made("start_stream")), len(stage.made("send"))) == (20, 10)


@on_virtual_clock
async def test_no_more_drafts_are_opened_than_edits_can_close():
    stage = Stage("slack")
    first, final = await crowd(stage, private_chats(225), spread_s=150, seconds=15)
    assert first < 15.1
    assert final < 5
    assert len({call.route.chat for call in stage.made("edit")}) > 75


async def answer(stage, route, count, *, after_s=0.0, **style):
    """A reply of so many words, at 40 a second. Gives its wait for the first of them."""
    await asyncio.sleep(after_s)
    began, live = now(), Live(stage, route, **style)
    await live.say(prose(count))
    assert await live.finish()
    return live.writer.first_words_at - began


@on_virtual_clock
async def test_everyone_in_a_group_gets_first_words_before_anyone_gets_a_second_call():
    stage = Stage()
    asking = [answer(stage, Route("-1", reply_to=str(each)), 200, after_s=each / 8) for each in range(8)]
    assert max(await asyncio.gather(*asking)) < 5.1
    assert not stage.refused_for_rate()


@pytest.mark.parametrize(("askers", "drafts"), [(12, 8), (20, 0)])
@on_virtual_clock
async def test_a_crowd_gets_only_the_drafts_that_its_whole_answers_leave_room_for(askers, drafts):
    stage, began = Stage(), now()
    asking = [asyncio.create_task(answer(stage, Route("-1", reply_to=str(each)), 400)) for each in range(askers)]
    stage.outlet.askers = lambda chat: sum(not each.done() for each in asking)
    await asyncio.gather(*asking)
    assert now() - began < 30
    assert len(stage.made("edit")) == drafts
    assert not stage.refused_for_rate()


@on_virtual_clock
async def test_people_and_other_clients_do_not_wait_behind_a_scripts_backlog():
    stage, began = Stage(), now()
    *backlog, other = private_chats(301)
    script = asyncio.gather(*(answer(stage, each, 1, mode="off", party="script", background=True) for each in backlog))
    alert = answer(stage, other, 1, after_s=2, mode="off", party="alerts", background=True)
    people = [answer(stage, Route(f"9{each}00", private=True), 40, after_s=1 + each / 2) for each in range(5)]
    alert_s, *people_s = await asyncio.gather(alert, *people)
    assert max(people_s) < 0.1
    assert alert_s < 1.2
    await script
    assert now() - began < 1.1 * len(backlog) / (30 * BACKGROUND_SHARE)
    assert not stage.refused_for_rate()


@on_virtual_clock
async def test_a_notice_leaves_the_calls_that_answers_will_need():
    budget, limits, began = Budget(), [Limit("chat", 4, 60)], now()
    with budget.reserve(limits), budget.reserve(limits):
        notices = asyncio.gather(*(take(budget, limits, Priority.NOTICE) for _ in range(3)))
        await asyncio.sleep(1)
        answers = [await take(budget, limits), await take(budget, limits)]
    assert [round(at - began) for at in (*answers, *await notices)] == [1, 1, 0, 0, 60]

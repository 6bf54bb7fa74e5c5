import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.base import Button
from channels.contract.bot import words
from channels.discord.outbound import literal
from channels.errors import Forbidden, OutcomeUnknown, Refused, RetryAfter
from tests.daemon import until
from tests.fakes.discord_markdown import read
from tests.fakes.platform import GROUP, PRIVATE, Place


async def test_a_reply_in_a_server_refers_to_the_question_and_pings_nobody(bot, platform):
    route = await bot.route(GROUP)
    sent = await bot.channel.send(route, words("@everyone <@1> https://example.com"), "n" * 64)
    await bot.channel.edit(route, sent, words("@here <@&5>"))
    assert platform.history[sent]["message_reference"]["message_id"] == route.reply_to
    assert [call.args["flags"] for call in platform.calls if call.op in ("send", "edit")] == [4, 4]
    assert platform.pings == []


async def test_a_deleted_question_is_still_answered(bot, platform):
    route = await bot.route(GROUP)
    del platform.history[route.reply_to]
    await bot.channel.send(route, words("answer"), "nonce")
    assert platform.text(GROUP) == "answer"


async def test_a_bot_that_may_not_read_history_answers_without_a_reference(bot, platform):
    platform.permissions.remove("history")
    await bot.channel.send(await bot.route(GROUP), words("answer"), "nonce")
    assert platform.text(GROUP) == "answer"


async def test_long_nonces_that_begin_alike_are_told_apart(bot, platform):
    route = await bot.route()
    for page in "1", "2", "1":
        await bot.channel.send(route, words(page), "n" * 40 + page)
    assert platform.text() == "1\n2"


async def test_many_buttons_take_several_rows(bot, platform):
    buttons = [Button(f"b{n}", f"/approve {n}") for n in range(7)]
    await bot.channel.send(await bot.route(), words("choose", *buttons), "nonce")
    assert platform.messages()[0].buttons == dict(buttons)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"*_~`|\\<>[]()#-. \na1", "```", "-# ", "1. ", "<@1>"])).map("".join))
def test_plain_text_reads_as_it_was_written(text):
    assert read(literal(text)) == text


def test_plain_text_keeps_addresses_and_disarms_lists():
    assert literal("1. a_b https://x.y/a_b\n - c") == "1\\. a\\_b https://x.y/a_b\n \\- c"


async def test_the_call_that_empties_a_bucket_returns_before_the_reset(bot, platform):
    route = await bot.route()
    sent = await bot.channel.send(route, words("0"), "nonce")
    platform.metered, platform.bucket_s = True, 29
    async with asyncio.timeout(20):
        for number in range(5):
            await bot.channel.edit(route, sent, words(f"edit {number}"))
    assert platform.text() == "edit 4"


async def test_a_call_past_the_bucket_waits_for_the_reset(bot, platform):
    route = await bot.route()
    platform.metered, platform.bucket_s = True, 0.3
    for number in range(12):
        await bot.channel.send(route, words(str(number)), str(number))
    assert (len(platform.messages()), platform.count(outcome="429")) == (12, 0)


@pytest.mark.parametrize(
    ("fault", "seconds", "everywhere"), [("429:0.5", 0.5, False), ("global:3", 3, True), ("banned", 600, True)]
)
async def test_every_429_goes_to_the_budget_with_its_scope(bot, platform, fault, seconds, everywhere):
    route, elsewhere = await bot.route(Place(2, group=True, thread=7)), await bot.route(PRIVATE)
    platform.fail("send", fault)
    with pytest.raises(RetryAfter) as raised:
        await bot.channel.send(route, words("one"), "nonce")
    assert raised.value.seconds == seconds
    assert raised.value.scope in {limit.scope for limit in bot.channel.limits("typing", route)}
    assert (raised.value.scope in {limit.scope for limit in bot.channel.limits("send", elsewhere)}) is everywhere
    await bot.channel.send(route, words("two"), "nonce")
    assert (platform.text(GROUP), platform.count(op="send")) == ("two", 2)


@pytest.mark.parametrize(("fault", "kind"), [("unknown", Refused), ("blocked", Forbidden)])
async def test_only_a_known_refusal_ends_the_reply(bot, platform, fault, kind):
    platform.fail("send", fault)
    with pytest.raises(kind):
        await bot.channel.send(await bot.route(), words("one"), "nonce")


async def test_a_5xx_is_left_to_the_engine(bot, platform):
    platform.fail("send", "502")
    with pytest.raises(OutcomeUnknown):
        await bot.channel.send(await bot.route(), words("one"), "nonce")


async def test_a_call_that_is_given_up_does_not_block_the_next(bot, platform):
    route = await bot.route()
    platform.fail("send", "hang")
    hanging = asyncio.create_task(bot.channel.send(route, words("old"), "nonce"))
    await until(lambda: platform.count(op="send"))
    hanging.cancel()
    async with asyncio.timeout(20):
        await bot.channel.send(route, words("new"), "nonce")
    assert platform.text() == "new"


async def test_a_write_that_is_given_up_as_its_answer_arrives_does_not_stall_the_next(bot, platform):
    async def give_up(editing, edits, turns):
        while platform.count(op="edit") == edits:
            await asyncio.sleep(0)
        for _ in range(turns):
            await asyncio.sleep(0)
        editing.cancel()

    platform.metered = False
    route = await bot.route()
    sent = await bot.channel.send(route, words("draft"), "nonce")
    async with asyncio.timeout(20):
        for turns in range(12):
            editing = asyncio.create_task(bot.channel.edit(route, sent, words(f"draft {turns}")))
            await give_up(editing, platform.count(op="edit"), turns)
        await bot.channel.edit(route, sent, words("final"))
    assert platform.text() == "final"


async def test_a_read_given_up_in_a_global_429_does_not_block_later_calls(bot, platform):
    route = await bot.route()
    platform.fail("history", "global:0.3")
    reading = asyncio.create_task(bot.channel.missed(route, "1", 0))
    await until(lambda: platform.count(outcome="global:0.3"))
    await asyncio.sleep(0.05)  # The SDK reads the refusal, and begins to sit it out.
    reading.cancel()
    async with asyncio.timeout(20):
        await bot.channel.send(route, words("through"), "nonce")
    assert platform.text() == "through"


async def test_a_thread_is_opened_once_for_a_question(connect, platform):
    bot = await connect(auto_thread=True)
    question = await bot.hear("why is\nthe sky blue? " + "x" * 200, GROUP)
    first, again = await bot.channel.open_thread(question), await bot.channel.open_thread(question)
    assert first == again == replace(question, route=replace(question.route, thread=question.key))
    [thread] = platform.threads.values()
    assert thread["name"].startswith("why is the sky blue? x")
    await bot.channel.send(first.route, words("scattering"), "nonce")
    place = platform.messages(GROUP)[0].place
    follow_up = await bot.hear("and sunsets?", place, mention=False)
    assert (follow_up.addressed, follow_up.route.chat, follow_up.route.thread) == (True, first.route.chat, thread["id"])
    assert not bot.channel.wants_thread(follow_up)


@pytest.mark.parametrize("fault", ["blocked", "429:200", "502"])
async def test_with_no_thread_to_be_had_the_answer_goes_to_the_channel(connect, platform, fault):
    bot = await connect(auto_thread=True)
    platform.fail("open_thread", fault)
    question = await bot.hear("question", GROUP)
    assert await bot.channel.open_thread(question) == question


async def test_no_thread_is_opened_in_private(connect, platform):
    bot = await connect(auto_thread=True)
    await bot.route(PRIVATE)
    assert platform.count(op="open_thread") == 0

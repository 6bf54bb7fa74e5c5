"""What becomes of a message where it enters. No job runs here, because no replica owns the bot."""

import json
from dataclasses import replace

import pytest

from channels.inbound import Attachment
from gateway import notices
from gateway.job import Command, Notice, Question
from tests.gateway.desk import ROOM


@pytest.fixture
def stored(open_desk):
    """`await stored(channel, make)` gives the desk, and the jobs that the messages `make(desk)` became."""

    async def receive(channel, make):
        desk = await open_desk(channel)
        await desk.crash()
        await desk.intake.receive(*make(desk))
        return desk, await desk.store.inbox.load(await desk.store.inbox.pending_ids())

    return receive


async def test_the_kind_of_each_job_is_decided_here(stored):
    texts = ["hello", "!new ideas, please", "/RETRY", "!model big", "/start"]
    _, jobs = await stored({}, lambda desk: map(desk.message, texts))
    assert [type(job) for job in jobs] == [Question] * 3 + [Command] * 2
    assert [job.retry for job in jobs[:3]] == [False, False, True]
    assert [(job.name, job.argument) for job in jobs[3:]] == [("model", "big"), ("help", "")]


async def test_what_a_stranger_wrote_is_not_stored(stored):
    desk, [job] = await stored({"allow_from": ["7"]}, lambda desk: [desk.message("my secret") for _ in range(3)])
    assert isinstance(job, Notice)
    assert [segment.text for segment in job.segments] == [notices.STRANGER, "1"]
    assert "my secret" not in str(await desk.tables())


async def test_a_flood_leaves_one_notice_and_no_work_beyond_the_limit(stored):
    def flood(desk):
        return [*(desk.message(f"spam{n}") for n in range(200)), desk.message("/stop"), desk.message("hi", user="2")]

    desk, jobs = await stored({"limits": {"user_messages_per_minute": 2}}, flood)
    assert [type(job) for job in jobs] == [Question, Question, Notice, Command, Question]
    assert "spam2" not in str(await desk.tables())


async def test_chatter_is_kept_only_where_it_may_be_part_of_a_question(stored):
    def talk(desk):
        return [
            desk.message("before", ROOM, addressed=False),
            desk.message("question", ROOM),
            desk.message("somebody else", ROOM, user="2", addressed=False),
            desk.message("the rest", ROOM, addressed=False),
        ]

    _, jobs = await stored({}, talk)
    assert [(job.messages[0].text, job.messages[0].overheard) for job in jobs] == [
        ("question", False),
        ("the rest", True),
    ]


async def test_an_edit_is_never_a_command(stored):
    assert (await stored({}, lambda desk: [desk.message("/new", edited=True)]))[1] == []


async def test_a_file_inside_a_message_is_stored_as_a_blob(stored):
    upload = Attachment("a.txt", "text/plain", 5, content=b"bytes")
    desk, [job] = await stored({}, lambda desk: [desk.message("look", files=[upload])])
    [file] = job.messages[0].attachments
    assert (file.content, await desk.store.blobs.load(file.blob)) == (b"", b"bytes")
    assert "bytes" not in json.dumps((await desk.tables())["inbox"])


async def test_no_thread_is_opened_for_a_repeat_or_past_the_limit(open_desk):
    desk, opened = await open_desk({"limits": {"user_messages_per_minute": 2}}), []

    async def open_thread(message):
        opened.append(message.text)
        return replace(message, route=replace(message.route, thread=message.key))

    desk.channel.wants_thread, desk.channel.open_thread = lambda message: True, open_thread
    first = desk.message("first", ROOM)
    for message in (first, first, desk.message("second", ROOM), desk.message("third", ROOM)):
        await desk.intake.receive(message)
    assert opened == ["first", "second"]


@pytest.mark.parametrize("flaw", [{"text": None}, {"key": "\ud83d"}, {"key": ["a"]}])
async def test_a_message_that_cannot_be_stored_costs_only_itself(stored, flaw):
    def batch(desk):
        return [desk.message("before"), replace(desk.message("odd"), **flaw), desk.message("after")]

    _, jobs = await stored({}, batch)
    assert [job.messages[0].text for job in jobs] == ["before", "after"]


async def test_a_stranger_is_told_although_another_message_of_the_batch_cannot_be_stored(stored):
    def batch(desk):
        return [desk.message("hello"), replace(desk.message("odd", user="7"), text=None)]

    _, [job] = await stored({"allow_from": ["7"]}, batch)
    assert job.segments[0].text == notices.STRANGER

"""What is particular to Matrix, through the real `draftwire run` and the fake homeserver."""

import asyncio

import pytest

from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place

QUICK = {"rate_limit": False, "draft_update_interval_ms": 50, "multi_message_delay_ms": 0}


@pytest.fixture
async def matrix(matrix):
    matrix.metered = False
    return matrix


@pytest.mark.parametrize("mode", ["partial", "multi_message", "off"])
async def test_a_reply_stays_in_its_thread_and_typing_ends(matrix, model, launch, mode):
    thread = Place(2, group=True, thread=1)
    model.script = [Answer([gate := asyncio.Event(), *(deltas := prose(60)), "@room"])]
    await launch(matrix, QUICK | {"stream_mode": mode})
    await matrix.say("hi", thread)
    await until(lambda: matrix.typing)
    gate.set()
    await until(lambda: matrix.text(GROUP).endswith("room") and not matrix.typing)
    assert words(matrix.text(thread)) == words(deltas)
    assert len(matrix.messages(GROUP)) == (4 if mode == "multi_message" else 1)
    assert (matrix.pings, matrix.count(outcome="refused")) == ([], 0)


async def test_a_reply_that_escaping_swells_fits_the_event_cap(matrix, model, launch):
    deltas = [f'r1w{n} "🦊" <&> ' + "\n\n" * (n % 50 == 49) for n in range(3000)]
    chunks = ["".join(deltas[n : n + 100]) for n in range(0, len(deltas), 100)]
    model.script = [Answer(chunks, delay_s=0.02)]
    await launch(matrix, QUICK | {"max_reply_chars": 100_000})
    await matrix.say("hi")
    await until(lambda: words(matrix.text()) == words(deltas))
    assert len(matrix.messages()) > 1
    assert matrix.count(outcome="refused") == 0


async def test_a_redacted_draft_is_posted_again(matrix, model, launch):
    deltas = prose(40)
    model.script = [Answer([*deltas[:20], gate := asyncio.Event(), *deltas[20:]])]
    await launch(matrix, QUICK)
    await matrix.say("hi")
    await until(lambda: "r1w18" in matrix.text())
    matrix.redact(matrix.messages()[0].id)
    # A later message in another room is answered only after the redaction was read.
    await matrix.say("hi", Place(3))
    await until(lambda: matrix.text(Place(3)) == "ok")
    gate.set()
    await until(lambda: words(matrix.text()) == words(deltas))


async def test_a_bare_command_stops_a_reply_in_a_group(matrix, model, launch):
    model.script = [Answer([*prose(20), asyncio.Event()])]
    await launch(matrix, QUICK)
    await matrix.say("hi", GROUP)
    await until(lambda: matrix.text(GROUP))
    await matrix.say("!stop", GROUP, mention=False)
    await until(lambda: model.hung_up and not matrix.typing)


async def test_a_question_asked_before_the_join_is_answered(matrix, model, launch):
    daemon = await launch(matrix, QUICK)
    await daemon.kill()
    matrix.invite(PRIVATE)
    await matrix.say("hi")
    await daemon.start(matrix)
    await until(lambda: matrix.text() == "ok")
    assert len(model.requests) == 1


async def test_an_edited_question_is_answered_again_with_the_rooms_recent_messages(matrix, model, launch):
    model.script = [Answer(["first"]), Answer(["second"])]
    await launch(matrix, QUICK, warm=True)
    await matrix.say("The ferry leaves at nine.", GROUP, user=2, mention=False)
    asked = await matrix.say("when is the bus?", GROUP)
    await until(lambda: matrix.text(GROUP) == "first")
    await matrix.edit(asked, "when is the boat?")
    await until(lambda: matrix.text(GROUP) == "second")
    sent = str(model.requests[1]["messages"])
    assert ("at nine" in sent, "the boat" in sent, "the bus" in sent) == (True, True, False)

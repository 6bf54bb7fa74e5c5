"""A model that writes only the tag that closes its reasoning."""

import pytest

from gateway.agent.events import (
    MessageEnd,
    MessageUpdate,
)
from gateway.delivery.filters import PLAIN_ANSWERS_TO_FORGET
from gateway.delivery.reply import Display, Reply
from providers.events import Checkpoint, StreamEvent
from providers.messages import AssistantMessage, TextContent
from tests.fakes.model import Answer
from tests.gateway.desk import open_desk  # noqa: F401

REASONED = "Peru, so Lima.\n</think>\n\nIt is Lima."


def answers(text, display, origin="local"):
    """The answer that is shown after each character, and at the end."""
    reply, shown = Reply(display), []
    for character in text:
        reply.on_event(MessageUpdate(StreamEvent("text_delta", 0, character, Checkpoint(origin))))
        shown.append(reply.segments())
    reply.on_event(MessageEnd(AssistantMessage([TextContent(text)], "stop", origin=origin)))
    return ["".join(part.text for part in parts if part.kind == "answer") for parts in (*shown, reply.segments())]


@pytest.mark.parametrize("text", [REASONED, "</think>It is Lima.", "<think></think>It is Lima."])
@pytest.mark.parametrize("show", ["off", "full"])
def test_after_one_such_reply_the_answer_streams_and_the_reasoning_is_no_part_of_it(text, show):
    display = Display(show)
    assert "Peru" in answers(REASONED, display)
    shown = answers(text, display)
    assert all("It is Lima.".startswith(draft) for draft in shown)
    assert "It is" in shown


def test_other_models_are_not_held_up():
    display = Display()
    answers(REASONED, display)
    answers("<think>Peru.</think>It is Lima.", display, "tagged")
    answers("Write `</think>` to close it.", display, "quoting")
    assert all("It is" in answers("It is Lima.", display, origin) for origin in ("new", "tagged", "quoting"))


def test_answers_without_the_tag_arrive_whole_and_soon_stream_again():
    display = Display()
    answers(REASONED, display)
    for _ in range(PLAIN_ANSWERS_TO_FORGET):
        assert set(answers("It is Lima.", display)) == {"", "It is Lima."}
    assert "It is" in answers("It is Lima.", display)


async def test_the_habit_is_known_in_the_next_turn_of_another_chat(open_desk, model, monkeypatch):  # noqa: F811
    desk = await open_desk()
    model.respond = lambda request: Answer(["Peru, ", "so Lima.", "</think>", "It is Lima."])
    await desk.ask()
    drafts, on_event = [], Reply.on_event

    def watched(reply, event):
        on_event(reply, event)
        drafts.extend(segment.text for segment in reply.segments())

    monkeypatch.setattr(Reply, "on_event", watched)
    assert await desk.ask(chat="2", user="2") == "It is Lima."
    assert set(drafts) == {"It is Lima."}

"""What a reply says, wherever its deltas are cut."""

import pytest

from channels.markup.page import Segment
from config.redaction import add_secrets
from gateway.agent.events import (
    MessageEnd,
    MessageUpdate,
    ToolEnd,
    ToolStart,
    ToolUpdate,
)
from gateway.delivery.reply import Display
from providers.events import StreamEvent
from providers.messages import AssistantMessage, ServerToolCall, TextContent, ToolCall, ToolResultMessage
from tests.gateway.delivery.stage import Speaker

KEY = "sk-live-0123456789abcdef"


def said(speaker):
    return [(segment.kind, segment.text) for segment in speaker.reply.segments(with_status=True)]


def frames(text, display):
    """What is shown after each character, and at the end."""
    speaker, shown = Speaker(display), []
    for character in text:
        speaker.delta(character)
        shown.append(said(speaker))
    speaker.end()
    speaker.reply.finish()
    return [*shown, said(speaker)]


def test_no_frame_holds_any_of_a_secret():
    add_secrets([KEY])
    shown = frames(f"The key is {KEY}, so ask.", Display())
    assert not [frame for frame in shown if "sk-" in str(frame)]
    assert shown[-1] == [("answer", "The key is [redacted], so ask.")]


def test_a_secret_that_was_cut_off_stays_hidden_and_an_innocent_end_is_released():
    add_secrets([KEY])
    assert frames(f"It is {KEY[:-2]}", Display())[-1] == [("answer", "It is [redacted]")]
    assert frames("Just ask", Display())[-1] == [("answer", "Just ask")]


def test_secrets_are_kept_out_of_reasoning_notes_and_tool_names():
    add_secrets([KEY])
    speaker = Speaker(Display("full"))
    speaker.delta(KEY, "thinking_delta")
    speaker.end(call := ToolCall("1", KEY, {}))
    speaker.reply.add(Segment("note", KEY))
    speaker.reply.on_event(ToolStart(call))
    assert [text for _, text in said(speaker)] == ["[redacted]", "[redacted]", "Running [redacted]…"]


@pytest.mark.parametrize("show", ["off", "status"])
def test_a_leading_think_block_is_in_no_frame(show):
    shown = frames("\n<think>private < thought</think>\n\nUse <think> tags.", Display(show_reasoning=show))
    assert all("Use <think> tags.".startswith(text) for frame in shown for kind, text in frame if kind != "note")
    assert ([("note", "Thinking…")] in shown) == (show == "status")
    assert shown[-1] == [("answer", "Use <think> tags.")]


def test_full_reasoning_stands_apart_without_its_tags():
    shown = frames("<think>why</think>Because.", Display(show_reasoning="full"))
    assert not [frame for frame in shown if "<" in str(frame)]
    assert shown[-1] == [("reasoning", "why"), ("answer", "Because.")]


@pytest.mark.parametrize("text", ["<", "<thin", "<3 you", "<thinking> is no tag"])
def test_an_innocent_bracket_is_released(text):
    assert frames(text, Display())[-1] == [("answer", text)]


def test_inline_thinking_can_be_switched_off():
    assert frames("<think>a</think>b", Display(inline_thinking=False))[-1] == [("answer", "<think>a</think>b")]


def test_a_failed_attempt_stays_until_the_next_says_something_else():
    speaker = Speaker()
    speaker.delta("One two three")
    speaker.end(stop_reason="error", discarded=True)
    speaker.delta("One two")
    assert said(speaker) == [("answer", "One two three")]
    speaker.delta(" four")
    assert said(speaker) == [("answer", "One two four")]


def test_the_text_so_far_is_kept_when_every_later_attempt_fails():
    speaker = Speaker()
    speaker.delta("One two three")
    speaker.end(stop_reason="error", discarded=True)
    speaker.end(stop_reason="error")
    speaker.reply.finish(Segment("note", "It broke off."))
    assert said(speaker) == [("answer", "One two three"), ("note", "It broke off.")]


@pytest.mark.parametrize(("keep", "expected"), [(True, ["Before.", "After."]), (False, ["After."])])
def test_text_before_a_tool(keep, expected):
    speaker = Speaker(Display(keep_text_before_tools=keep))
    speaker.delta("Before.")
    speaker.end(ToolCall("1", "lookup", {}))
    assert said(speaker) == [("answer", "Before.")]
    speaker.delta("After.")
    assert [text for _, text in said(speaker)] == expected


def test_a_tool_that_the_provider_runs_is_a_status_and_a_break():
    speaker = Speaker()
    speaker.delta("Searching.")
    event = StreamEvent("server_tool_call", block=ServerToolCall("1", "web_search"))
    speaker.reply.on_event(MessageUpdate(event))
    assert said(speaker) == [("answer", "Searching."), ("note", "Running web_search…")]
    speaker.delta("", "text_start")
    speaker.delta("Found.")
    assert said(speaker) == [("answer", "Searching."), ("answer", "Found.")]


def test_a_message_that_was_not_streamed_is_taken_whole():
    speaker = Speaker()
    speaker.reply.on_event(MessageEnd(AssistantMessage([TextContent("Whole.")])))
    assert said(speaker) == [("answer", "Whole.")]


def test_a_tools_progress_is_one_short_filtered_line_that_ends_with_the_call():
    add_secrets([KEY])
    speaker, call = Speaker(Display()), ToolCall("1", "build", {})
    reply = speaker.reply
    reply.on_event(ToolStart(call))

    def status_after(update):
        reply.on_event(ToolUpdate(call, update=update))
        return reply.status

    assert status_after("step 1\n\tof 3") == "Running build… step 1 of 3"
    assert status_after("x" * 69 + KEY) == f"Running build… {'x' * 69}[redacted]"
    assert status_after("word\n" * 1000) == f"Running build… {'word ' * 15}word…"
    reply.on_event(ToolEnd(call, result=ToolResultMessage("1", "build", [])))
    assert status_after("late") == ""
    reply.on_event(ToolStart(ToolCall("2", "test", {})))
    assert reply.status == "Running test…"

"""Reads an answer that may say that there is nothing to say: to a schedule, or to talk that was overheard. No I/O."""

import re
from collections.abc import Sequence

from channels.markup.page import Segment
from config.language import tr
from gateway.delivery.reply import Reply
from gateway.turn.question.wording import NOTHING_TO_REPORT
from providers.messages import AssistantMessage, Message

_WORDS = NOTHING_TO_REPORT.split("_")
_DRESS = r"[*_`~\"'\[\]()<>]{0,4}"
_MARKER = re.compile(_DRESS + r"\\?_".join(_WORDS) + rf"[.!]?{_DRESS}[.!:]?", re.IGNORECASE)
_ONE_SHORT_SENTENCE = re.compile(r"(?:(?![.!?] )[^\n]){0,120}")
_ANNOUNCEMENT = re.compile(r"^(let me|let.s|i.ll|i will|checking|looking|one moment)\b|(:|…|\.\.\.)$", re.IGNORECASE)


def reports_nothing(answer: str) -> bool:
    """Models dress the marker up with emphasis, spaces or a full stop. Any further word makes it a report."""
    return not answer.strip() or re.findall(r"[^\W_]+", answer.upper()) == _WORDS


def has_begun_to_answer(reply: Reply) -> bool:
    """Whether a growing reply can no longer turn out to be the marker alone."""
    text = " ".join(segment.text for segment in reply.segments() if segment.kind == "answer")
    return not "".join(_WORDS).startswith("".join(re.findall(r"[^\W_]+", text.upper())))


def settle_silence(reply: Reply, last: AssistantMessage, *, ran_tools: bool) -> bool:
    """Gives whether the model chose to say nothing more. If tools ran, what the reply says of them stays."""
    if last.stop_reason != "stop" or last.tool_calls or not reports_nothing(last.text):
        return False
    said = [each for each in reply.ended() if ran_tools or each.card]
    reply.replace(*(each for each in said if each.kind != "reasoning" and not reports_nothing(each.text)))
    return True


def is_early_report(text: str, last_answer: str) -> bool:
    """Whether text that came before a tool call is a report, where the run's last answer reports nothing.

    A lost report is worse than a needless line, so only what merely leads up to the call is dropped. That is a short
    sentence after which the model gave the marker, or a line that announces the call.
    """
    text = text.strip()
    if reports_nothing(text):
        return False
    if not _ONE_SHORT_SENTENCE.fullmatch(text):
        return True
    return not last_answer.strip() and not _ANNOUNCEMENT.search(text)


def without_marker(segments: Sequence[Segment]) -> list[Segment]:
    """The marker is meant for the gateway, and no person should read it."""
    kept = []
    for segment in segments:
        if segment.card or not _MARKER.search(segment.text):
            kept.append(segment)
        elif not reports_nothing(segment.text):
            kept.append(segment._replace(text=_MARKER.sub("", segment.text).strip()))
    return kept


def settle_report(reply: Reply, messages: Sequence[Message], last: AssistantMessage, *, has_posted: bool) -> bool:
    """Puts the reply right for a run that has ended well. Gives whether nothing at all should appear."""
    if last.stop_reason != "stop" or last.tool_calls or not reports_nothing(last.text):
        return False
    answers = [each.text for each in messages if isinstance(each, AssistantMessage)]
    if early := [text for text in answers if is_early_report(text, last.text)]:
        # Where text before a tool call is not kept, a later text has taken the report's place.
        reply.replace(*(segment for segment in reply.ended() if segment.card or segment.kind == "note"))
        reply.add(*(Segment("answer", text) for text in early))
        return False
    if reply.cards or has_posted:
        # The chat already shows a request for approval, which needs an ending.
        cards = [segment for segment in reply.ended() if segment.card]
        reply.replace(*cards, Segment("answer", tr("Nothing to report.")))
        return False
    return True


def hide_marker(reply: Reply) -> None:
    said = reply.ended()
    if (shown := without_marker(said)) != said:
        reply.replace(*shown)

"""Which of one person's messages are parts of one question.

One press of Send can arrive as several messages: an album, a long paste that was split, or a forward after its comment.
An edit is one more part, which replaces the words of another.
"""

from collections.abc import Sequence
from dataclasses import replace

from channels.inbound import Inbound

SAME_SEND_S = 1.0
"""The parts of one Send carry the same time, or that of the next whole second."""
LATE_PART_S = 60.0
"""A part of an album may be sent this long after the one before it."""


def asks(message: Inbound) -> bool:
    """An edit or an overheard message asks nothing by itself. At most it changes a question."""
    return not message.edited and not message.overheard


def revises(message: Inbound, question: Sequence[Inbound]) -> bool:
    """Whether a new message changes this question, and so is not a question of its own."""
    if message.edited:
        return any(_rewords(message, part) for part in question)
    return bool(question) and _continues(message, question[-1])


def revision_among(messages: Sequence[Inbound], question: Sequence[Inbound]) -> Inbound | None:
    """The first of these messages that changes the question, unless a new question comes before it."""
    for message in messages:
        if revises(message, question):
            return message
        if asks(message):
            break
    return None


def join(messages: Sequence[Inbound]) -> tuple[Inbound, ...]:
    """Applies the edits, and leaves out each Send of which no part was meant for the bot."""
    sends: list[list[Inbound]] = []
    for message in messages:
        if message.edited:
            sends = [[_reworded(part, message) if _rewords(message, part) else part for part in s] for s in sends]
        elif sends and _continues(message, sends[-1][-1]):
            sends[-1].append(message)
        else:
            sends.append([message])
    return tuple(part for send in sends if not all(each.overheard for each in send) for part in send)


def _continues(message: Inbound, previous: Inbound) -> bool:
    apart_s = abs(message.sent_at - previous.sent_at)
    if message.album and message.album == previous.album:
        return apart_s <= LATE_PART_S
    return (previous.incomplete or message.forwarded) and apart_s <= SAME_SEND_S


def _rewords(edit: Inbound, part: Inbound) -> bool:
    # Platforms also report an edit when only a link's preview has changed.
    return (edit.route.chat, edit.id) == (part.route.chat, part.id) and edit.text != part.text


def _reworded(part: Inbound, edit: Inbound) -> Inbound:
    return replace(part, text=edit.text, attachments=edit.attachments or part.attachments)

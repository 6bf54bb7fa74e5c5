"""The second stage of a turn: what a person sent becomes the message that the model reads."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from channels.base import Channel
from channels.inbound import Earlier, Inbound
from channels.markup.page import Segment
from config.language import tr
from config.tool_policy import named_policy
from gateway.access import Rights, may_lack_rights
from gateway.job import Question
from gateway.notices import with_roles_fault
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.keys import conversation_key
from gateway.store.records import Item, Snapshot, Source, TurnRecord
from gateway.tools.untrusted import stored_addresses
from gateway.turn.backend import Backend, TurnContext
from gateway.turn.question import wording
from gateway.turn.question.attachments import Attachments
from gateway.turn.question.surroundings import Surroundings, judge_authors, read_surroundings
from providers.messages import TextContent, UserMessage

POSTS_IN_VIEW = 5
TOLD_OF_FAULT = Source("fault")
"""The model is told once that the chat cannot be read, and not with every question."""


class QuestionReader:
    def __init__(self, channel: Channel[Any], rights: Rights, attachments: Attachments) -> None:
        self._channel = channel
        self._rights = rights
        self._attachments = attachments

    async def read(self, context: TurnContext, backend: Backend, record: TurnRecord, snapshot: Snapshot) -> None:
        """Fills in the record's question and notes. It gets no question when nothing that was sent can be read."""
        messages, history = record.exchange.asked, snapshot.history
        own = [Source("message", message.id, message.sender.id) for message in messages]
        told = [*own, *history.summary.sources, *(source for turn in history.turns for source in turn.sources)]
        seen = {*snapshot.conversation.left_out, *(source.key for source in told)}
        around = Surroundings()
        if context.job.from_chat:
            is_first = not any(turn.author for turn in history.turns)
            around = await read_surroundings(
                self._channel, context.store, context.settings.channel, messages[0], is_first=is_first
            )
        unseen = [earlier for earlier in around.messages if earlier.id not in seen]

        earlier = [*unseen, *(message.quoted for message in messages if message.quoted)]
        authors = await judge_authors(context, self._rights, earlier)

        holders = _referred_to(messages, around, unseen)
        groups = [each.attachments for each in messages] + [each.attachments for each in holders]
        files = await self._attachments.read_all(context, backend, [file for group in groups for file in group])
        remaining = iter(files)
        sent = [list(islice(remaining, len(message.attachments))) for message in messages]
        referred = [(holder, file) for holder in holders for file in islice(remaining, len(holder.attachments))]

        notes = [note for file in files for note in file.notes]
        if context.settings.channel.show_transcription:
            notes += [tr("Heard: {text}", text=file.text) for file in files if file.is_speech]
        has_words = any(message.text.strip() or not message.attachments for message in messages)
        if has_words or not all(file.failed for file in files):
            fault = around.fault if TOLD_OF_FAULT.key not in seen else ""
            posts = {
                id: post
                for id, post in (await _posts_in_view(context.store, context.job)).items()
                if id.key not in seen
            }
            paragraphs = [post.items[0].message.text for post in posts.values()]
            paragraphs.append(wording.surroundings(unseen, authors, fault, context.timezone))
            if may_lack_rights(context.settings):
                paragraphs.append(wording.roles_unknown(context.job.author.roles_fault))
                notes += await _roles_fault(context)
            paragraphs += wording.question(context, messages, sent, referred, authors)
            message = UserMessage([TextContent("\n\n".join(filter(None, paragraphs)))])
            record.items[0] = Item(message, tuple(image for file in files for image in file.images))
            record.sources = (
                *own,
                *posts,
                *(Source("message", each.id, each.author_id) for each in unseen),
                *([TOLD_OF_FAULT] if fault else []),
            )
            record.untrusted |= context.job.untrusted or any(post.untrusted for post in posts.values())
            record.untrusted |= bool(authors.untrusted) or any(each.forwarded or each.foreign for each in messages)
            given = [each.text for each in messages if not _may_be_models_words(context)]
            given += [each.text for each in earlier if each.id not in authors.own]
            given += [file.text for group in sent for file in group]
            given += [file.text for holder, file in referred if holder.id not in authors.own]
            record.addresses = (*stored_addresses(given), *(each for post in posts.values() for each in post.addresses))
            record.exchange.heard = tuple(file.text for file in files if file.is_speech)
            record.exchange.context = tuple(replace(each, attachments=()) for each in unseen)
            notes += await _thread_fault(context, around)
        record.exchange.notes = tuple(Segment("note", note) for note in dict.fromkeys(notes))
        record.exchange.originals = tuple(file.original for file in files if file.original)
        # `/retry` reuses a question that was read whole, but a person must never be answered "NOTHING_TO_REPORT".
        record.exchange.read_whole = not (context.job.scheduled or context.may_be_silent) and not any(
            file.failed or file.original or file.path for file in files
        )


async def _posts_in_view(store: BotStore, job: Question) -> dict[Source, TurnRecord]:
    """The chat's latest posts that the asker has seen but the question's own conversation lacks.

    It lacks them where the question begins a thread of its own, and where each person has a history of their own.
    """
    route = job.route
    place = replace(route, thread="") if route.thread == route.reply_to else route
    shared = conversation_key(store.bot, place)
    if shared == job.conversation:
        return {}
    posts = await store.transcript.latest_posts(shared, time.time() - DAY_S, POSTS_IN_VIEW)
    return {Source("post", str(post.id)): post for post in posts}


def _may_be_models_words(context: TurnContext) -> bool:
    """The model words a member's scheduled prompt. Under `allow`, it may have been steered with nobody to confirm."""
    policies = context.settings.agent.policies
    return context.job.source == "member" and named_policy(policies, "schedule_create") == "allow"


def _referred_to(messages: Sequence[Inbound], around: Surroundings, unseen: Collection[Earlier]) -> list[Earlier]:
    """The messages whose files are read: those that are replied to, and the one that begins the thread."""
    holders = {message.quoted.id: message.quoted for message in messages if message.quoted}
    if around.in_thread and around.messages and around.messages[0] in unseen:
        holders.setdefault(around.messages[0].id, around.messages[0])
    return list(holders.values())


async def _thread_fault(context: TurnContext, around: Surroundings) -> list[str]:
    """A question in a thread is nearly always about it. Elsewhere the model says so only if it needed the chat."""
    if not around.fault or not around.in_thread:
        return []
    is_news = await context.store.counters.first_time(f"context/{context.chat}/{context.thread}", 3600)
    return [tr("I cannot read the earlier messages here: {why}.", why=tr(around.fault.rstrip(".")))] if is_news else []


async def _roles_fault(context: TurnContext) -> list[str]:
    """Told once an hour, and never where the reply would otherwise be silence."""
    if context.may_be_silent or context.job.scheduled:
        return []
    if not await context.store.counters.first_time(f"unknown-roles/{context.settings.person.id}", 3600):
        return []
    note = tr("I could not look up your roles, so I am answering without the tools and documents that need them.")
    return [with_roles_fault(note, context.job.author)]

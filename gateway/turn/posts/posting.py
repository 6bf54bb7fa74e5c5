"""Shows a job's reply in the chat through the delivery engine, and closes the job once it is there."""

import asyncio
import hashlib
from dataclasses import replace
from functools import partial
from typing import Self

from channels.base import Button
from channels.files import StoredFile
from channels.markup.page import Segment
from config.language import tr
from gateway.delivery.caller import Save
from gateway.delivery.reply import Card, Display, Reply
from gateway.delivery.writer import Style, Writer
from gateway.job import OCCURRENCE_PREFIX, Job, Notice, Post
from gateway.store.errors import LeaseLost
from gateway.store.progress import Progress
from gateway.turn.bot import Bot, CutOff
from gateway.turn.notices import STOPPED
from gateway.turn.posts.undelivered import store_for_owner
from gateway.turn.stop import StopScope

FILE_NOT_SENT = "A file was not sent. A note in the chat says why."


def delivery_id(bot: Bot, job: Job) -> str:
    """The same after a restart, so that a platform can recognise a repeated send."""
    return f"{bot.store.bot}/{job.key}/"


def button_id(bot: Bot, job: Job) -> str:
    """Names a job in its Stop button, which must outlive a crash and has room for little."""
    return hashlib.sha256(delivery_id(bot, job).encode()).hexdigest()[:12]


def style_for(bot: Bot, job: Job, *, streaming: bool) -> Style:
    settings, channel = bot.settings, bot.channel
    possible = {"partial": channel.supports_draft_updates, "multi_message": channel.supports_multi_message_streaming}
    return Style(
        mode=settings.mode if streaming and possible.get(settings.mode) else "off",
        draft_interval_s=settings.draft_interval_s,
        message_delay_s=settings.message_delay_s,
        give_up_s=max(bot.services.settings.recovery.max_age_s, Style().give_up_s),
        resumed=streaming and job.received_at < bot.owned_since,
        max_chars=settings.max_reply_chars,
    )


def card_for(bot: Bot, id: str, segments: tuple[Segment, ...], buttons: tuple[Button, ...], status: str = "") -> Card:
    """Where there are no buttons, the card lists their commands."""
    if buttons and not bot.channel.supports_buttons:
        lines = "\n".join(f"{label}: {bot.channel.command_prefix}{command[1:]}" for label, command in buttons)
        segments = (
            *segments,
            Segment("note", tr("To answer, send one of these commands.")),
            Segment("code", lines),
        )
    return Card(id, segments, buttons, status)


class Posting:
    """The writer works beside the `async with` block, so a slow platform never slows the model."""

    def __init__(
        self, bot: Bot, job: Job, reply: Reply, style: Style, scope: StopScope | None = None, save: Save | None = None
    ) -> None:
        self._bot, self._job, self._reply, self._scope = bot, job, reply, scope or StopScope()
        progress, save = job.progress or Progress(), save or partial(bot.store.inbox.save_progress, job.id)
        load = partial(_load, bot)
        self.writer = Writer(bot.outlet, job.route, reply, style, delivery_id(bot, job), progress, save, load)

    async def __aenter__(self) -> Self:
        self._writing = asyncio.create_task(self._write())
        self._bot.writers[self._job.id] = self.writer
        return self

    async def __aexit__(self, kind: object, *error: object) -> None:
        bot, trail = self._bot, self.writer.trail
        del bot.writers[self._job.id]
        # A chat that cannot be edited cannot be repaired, and one that is drawn from the transcript need not be.
        repairable = bot.channel.supports_draft_updates and not bot.channel.drawn_from_transcript
        if repairable and (kind is LeaseLost or not bot.owned()):
            bot.cut_off.append(CutOff(self._job, trail, self._writing))
            if trail.creating:
                # Only its answer names the message, which may be a stray. The report ends the task.
                return
        if self._writing.cancel():
            await asyncio.wait([self._writing])

    async def written(self) -> bool:
        """Waits for the writer. Being cancelled here leaves it to `__aexit__` to end the writer."""
        if not self._writing.done():
            await asyncio.wait([self._writing])
        return self._writing.result()

    async def close(self, job: Post | Notice) -> bool:
        """Waits for the last write of a finished reply. False if the chat can never show it."""
        inbox = self._bot.store.inbox
        async with self._scope.until_stopped():
            await asyncio.wait([self._writing])
        if isinstance(job, Post) and job.max_pages is None and not self._writing.done():
            # One more message is allowed, because its send may be under way.
            max_pages = self.writer.message_count + 1
            self._reply.cut(max_pages)
            job = replace(job, max_pages=max_pages, failure=job.failure if job.from_chat else STOPPED)
            await inbox.rewrite(job)
        delivered = await self.written()
        if self._reply.page_limit is not None:
            await self._bot.store.repairs.note_cut(job.id, self._reply.page_limit)
        if isinstance(job, Notice) and job.conversation and self._bot.channel.drawn_from_transcript:
            await self._bot.store.transcript.add_notice(replace(job, segments=tuple(self._reply.ended())))
        lacks_a_file = self.writer.lost_a_file and not job.from_chat
        failure = self.writer.failure or (FILE_NOT_SENT if lacks_a_file else "")
        if not delivered and isinstance(job, Post) and job.key.startswith(OCCURRENCE_PREFIX):
            await self._fall_back(job)
        # A notice without a conversation answers somebody who is not admitted.
        was_answered = delivered and job.from_chat and job.conversation and self.writer.message_count
        resume = partial(self._bot.store.schedules.resume, route=job.route, author=job.author.id)
        await inbox.close(job, delivered=delivered, failure=failure, also=resume if was_answered else None)
        return delivered

    async def _fall_back(self, run: Post) -> None:
        """Comes before the run is closed, so that a crash repeats it and cannot skip it."""
        bot = self._bot
        paused = not self.writer.timed_out and await bot.store.schedules.pause_after(run, self.writer.failure)
        if post := await store_for_owner(bot, run, paused=paused):
            await deliver(bot, post)

    async def _write(self) -> bool:
        delivered = False
        try:
            delivered = await self.writer.run()
            return delivered
        finally:
            if not delivered:
                # Nobody would read the rest, so the model need not write it.
                self._scope.stop()


async def _load(bot: Bot, file: StoredFile) -> bytes:
    if (content := await bot.store.blobs.load(file.blob)) is None:
        raise LookupError(file.name)
    return content


async def deliver(bot: Bot, job: Post | Notice, scope: StopScope | None = None) -> bool:
    """Delivers a stored text that is complete."""
    style = style_for(bot, job, streaming=isinstance(job, Post))
    async with Posting(bot, job, finished_reply(bot, job), style, scope) as posting:
        return await posting.close(job)


def finished_reply(bot: Bot, job: Post | Notice) -> Reply:
    reply = Reply(Display())
    if isinstance(job, Post):
        for file in job.files:
            reply.attach(file)
        if job.max_pages is not None:
            reply.cut(job.max_pages)
    if isinstance(job, Notice) and job.buttons:
        reply.show_card(card_for(bot, job.topic, job.segments, job.buttons))
        reply.finish()
    else:
        reply.finish(*job.segments)
    return reply

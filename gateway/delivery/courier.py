"""Shows a job's reply in the chat through the delivery engine, and closes the job once it is there."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

from channels.base import Button
from channels.files import StoredFile
from channels.markup.page import Segment
from config.language import tr
from gateway import access
from gateway.delivery.caller import Save
from gateway.delivery.end_notice import end_notice
from gateway.delivery.outlet import Outlet
from gateway.delivery.private_chats import PrivateChats
from gateway.delivery.reply import Card, Display, Reply
from gateway.delivery.strays import Strays
from gateway.delivery.trail import Trail
from gateway.delivery.writer import Style, Writer
from gateway.job import OCCURRENCE_PREFIX, Job, Notice, Post, delivery_id
from gateway.notices import NO_LONGER_PRIVATE, STOPPED
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.errors import LeaseLost
from gateway.store.keys import conversation_key
from gateway.store.progress import Progress
from gateway.tasks import StopScope

FILE_NOT_SENT = "A file was not sent. A note in the chat says why."


class CutOff(NamedTuple):
    """A reply that was being written when the lease was lost."""

    job: Job
    trail: Trail
    writing: asyncio.Task[bool]
    """It runs on only if a send is under way."""


class Courier:
    """Makes the deliveries of one bot, and knows those that are under way."""

    def __init__(self, outlet: Outlet, store: BotStore, settings: BotSettings, strays: Strays | None = None) -> None:
        self.strays = strays
        self.outlet = outlet
        self.channel = outlet.channel
        self.store = store
        self.private_chats = PrivateChats(outlet.channel, store.bot)
        self.since = time.time()
        """When this process took the bot. An earlier process may have begun any job that is older."""
        self.writers: dict[int, Writer] = {}
        """By job."""
        self.cut_off: list[CutOff] = []
        self._settings = settings

    def style(self, job: Job, *, streaming: bool) -> Style:
        settings, channel = self._settings.channel, self.channel
        possible = {
            "partial": channel.supports_draft_updates,
            "multi_message": channel.supports_multi_message_streaming,
        }
        return Style(
            mode=settings.mode if streaming and possible.get(settings.mode) else "off",
            draft_interval_s=settings.draft_interval_s,
            message_delay_s=settings.message_delay_s,
            give_up_s=max(self._settings.root.recovery.max_age_s, Style().give_up_s),
            resumed=streaming and job.received_at < self.since,
            max_chars=settings.max_reply_chars,
            party=job.party,
            background=not job.from_chat,
            aside=isinstance(job, Notice) and job.outcome == "refused" and not job.buttons,
        )

    def card(self, id: str, segments: tuple[Segment, ...], buttons: tuple[Button, ...], status: str = "") -> Card:
        """Where there are no buttons, the card lists their commands."""
        if buttons and not self.channel.supports_buttons:
            lines = "\n".join(f"{label}: {self.channel.command_prefix}{command[1:]}" for label, command in buttons)
            segments += (Segment("note", tr("To answer, send one of these commands.")), Segment("code", lines))
        return Card(id, segments, buttons, status)

    def finished_reply(self, job: Post | Notice) -> Reply:
        reply = Reply(Display())
        for file in job.files:
            reply.attach(file)
        if isinstance(job, Post) and job.max_pages is not None:
            reply.cut(job.max_pages)
        if isinstance(job, Notice) and job.buttons:
            reply.show_card(self.card(job.topic, job.segments, job.buttons))
            reply.finish()
        else:
            reply.finish(*job.segments)
        return reply

    async def deliver(self, job: Post | Notice, scope: StopScope | None = None) -> bool:
        """Delivers a stored text that is complete."""
        style = self.style(job, streaming=isinstance(job, Post))
        async with Delivery(self, job, self.finished_reply(job), style, scope) as delivery:
            return await delivery.close(job)

    async def copy_for_owner(self, run: Post, *, paused: bool) -> Post | None:
        """Stores what a person's schedule cannot post in its chat for their private one. The caller delivers it.

        None where there is no owner or no other way to reach them, and if it was stored before.
        """
        if run.source != "member" or access.is_denied(self._settings.channel, run.route, run.author.id):
            return None
        route = await self.private_chats.route_to(run.author.id, patiently=True)
        if not route or (route.chat, route.thread) == (run.route.chat, run.route.thread):
            return None
        notes = [tr("I could not post one of your schedules in the chat where you made it.")]
        if paused:
            notes.append(tr("It is paused until I next answer you there."))
        copy = Post(
            key=f"undelivered/{run.key}",
            conversation=conversation_key(self.store.bot, route),
            route=route,
            author=run.author,
            source="member",
            segments=(*(Segment("note", note) for note in notes), *run.segments),
            files=run.files,
        )
        return await self.store.inbox.add(copy)


class Delivery:
    """One job's reply on its way. The writer works beside the `async with` block, so it never slows the model."""

    def __init__(
        self,
        courier: Courier,
        job: Job,
        reply: Reply,
        style: Style,
        scope: StopScope | None = None,
        save: Save | None = None,
    ) -> None:
        self._courier = courier
        self._store = store = courier.store
        self._job = job
        self._reply = reply
        self._scope = scope or StopScope()
        progress = job.progress or Progress()
        save = save or _saver(store, job.id)
        name = delivery_id(store.bot, job)
        self.writer = Writer(
            courier.outlet, job.route, reply, style, name, progress, save, partial(_load, store), courier.strays
        )

    async def __aenter__(self) -> Self:
        self._writing = asyncio.create_task(self._write())
        self._courier.writers[self._job.id] = self.writer
        return self

    async def __aexit__(self, kind: object, *error: object) -> None:
        courier, channel, trail = self._courier, self._courier.channel, self.writer.trail
        del courier.writers[self._job.id]
        # A chat that cannot be edited cannot be repaired, and one that is drawn from the transcript need not be.
        repairable = channel.supports_draft_updates and not channel.drawn_from_transcript
        if repairable and (kind is LeaseLost or not courier.outlet.owned()):
            courier.cut_off.append(CutOff(self._job, trail, self._writing))
            if trail.creating:
                # Only its answer names the message, which may be a stray. The report ends the task.
                return
        if self._writing.cancel():
            await asyncio.wait([self._writing])

    @property
    def first_words_at(self) -> float | None:
        """On the wall clock."""
        at = self.writer.first_words_at
        return None if at is None else time.time() - (asyncio.get_running_loop().time() - at)

    async def written(self) -> bool:
        """Waits for the writer. Being cancelled here leaves it to `__aexit__` to end the writer."""
        if not self._writing.done():
            await asyncio.wait([self._writing])
        return self._writing.result()

    async def close(self, job: Post | Notice) -> bool:
        """Waits for the last write of a finished reply. False if the chat can never show it."""
        inbox = self._store.inbox
        async with self._scope.until_stopped():
            await asyncio.wait([self._writing])
        if isinstance(job, Post) and job.max_pages is None and not self._writing.done():
            # One more message is allowed, because its send may be under way.
            max_pages = self.writer.message_count + 1
            self._reply.cut(max_pages)
            job = replace(
                job, outcome="stopped", max_pages=max_pages, failure=job.failure if job.from_chat else STOPPED
            )
            await inbox.rewrite(job)
        delivered = await self.written()
        if self._reply.page_limit is not None:
            await self._store.repairs.note_cut(job.id, self._reply.page_limit)
        if isinstance(job, Notice) and job.conversation and self._courier.channel.drawn_from_transcript:
            await self._store.transcript.add_notice(replace(job, segments=tuple(self._reply.ended())))
        lacks_a_file = self.writer.lost_a_file and not job.from_chat
        failure = self.writer.failure or (FILE_NOT_SENT if lacks_a_file else "")
        if not delivered and isinstance(job, Post) and job.key.startswith(OCCURRENCE_PREFIX):
            await self._fall_back(job)
        elif self.writer.held_back and job.from_chat:
            await self._tell_held_back(job)
        # A notice without a conversation answers somebody who is not admitted.
        was_answered = delivered and job.from_chat and job.conversation and self.writer.message_count
        resume = partial(self._store.schedules.resume, route=job.route, author=job.author.id)
        ended = await self._store_end_notice(job) if delivered and isinstance(job, Post) else None
        await inbox.close(
            job,
            delivered=delivered,
            failure=failure,
            first_words_at=self.first_words_at,
            writes=self.writer.trail.calls,
            also=resume if was_answered else None,
        )
        if ended:
            await self._courier.deliver(ended)
        return delivered

    async def _store_end_notice(self, post: Post) -> Notice | None:
        """Comes before the post is closed, so that a crash cannot lose it."""
        notice = end_notice(post, messages=self.writer.message_count, sent_at=self.writer.trail.created_at)
        if not notice or self._scope.stopped or self._courier.channel.drawn_from_transcript:
            return None
        return await self._store.inbox.add(notice)

    async def _fall_back(self, run: Post) -> None:
        """Comes before the run is closed, so that a crash repeats it and cannot skip it."""
        was_refused = not (self.writer.timed_out or self.writer.held_back)
        paused = was_refused and await self._store.schedules.pause_after(run, self.writer.failure)
        if post := await self._courier.copy_for_owner(run, paused=paused):
            await self._courier.deliver(post)

    async def _tell_held_back(self, job: Job) -> None:
        """The notice is for everybody who is in the chat now, so it does not quote the question."""
        route = replace(job.route, private=False, person="", reply_to="", mentions=())
        notice = job.as_notice(tr(NO_LONGER_PRIVATE), topic=f"held back/{route.identity}", quiet_s=60)
        notice = replace(notice, key=f"{job.key}/held back", route=route, conversation="")
        if stored := await self._store.inbox.add(notice):
            await self._courier.deliver(stored)

    async def _write(self) -> bool:
        delivered = False
        try:
            delivered = await self.writer.run()
            return delivered
        finally:
            if not delivered or self.writer.stopped_in_chat:
                # Nobody would read the rest, so the model need not write it.
                self._scope.stop()


def _saver(store: BotStore, job_id: int) -> Save:
    noted: tuple[str, ...] = ()

    async def save(progress: Progress) -> None:
        nonlocal noted
        await store.inbox.save_progress(job_id, progress, noted)
        noted = progress.all_messages

    return save


async def _load(store: BotStore, file: StoredFile) -> bytes:
    if (content := await store.blobs.load(file.blob)) is None:
        raise LookupError(file.name)
    return content

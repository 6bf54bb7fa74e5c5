"""Downloads a question's files, has each one read, and stores the images that come of it."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import structlog

from channels.base import Channel
from channels.errors import ChannelError, Misconfigured, TooLong, within
from channels.files import File, StoredFile, hash_of, is_text_type
from channels.inbound import Attachment
from config.language import Translated, english, tr
from gateway.byte_budget import ByteBudget
from gateway.delivery.retrying import with_retries
from gateway.quoting import one_line
from gateway.readers.readers import MAX_NAME_CHARS, Readers
from gateway.readers.reading import Reading, Unreadable
from gateway.tools.working_folder.uploads import save_for_turn
from gateway.turn.backend import Backend, TurnContext

MAX_FILES = 10
COPIES = 2
"""A file is in memory twice over while it is downloaded, and again while it is handed to a reader."""
DOWNLOAD_ATTEMPTS = 6
RETRY_WITHIN_S = 30.0
DOWNLOAD_TIMEOUT_S = 120.0
"""The person is waiting, and so is everyone whose file needs the room that this one holds."""
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class ReadFile:
    name: str
    text: str = ""
    images: tuple[StoredFile, ...] = ()
    notes: tuple[str, ...] = ()
    """For both the person and the model."""
    is_speech: bool = False
    failed: bool = False
    original: StoredFile | None = None
    """Set where the backend takes the file unread."""
    path: str = ""
    """Where it was saved in the agent's folder, if the agent has one."""


class Attachments:
    def __init__(self, channel: Channel[Any], readers: Readers, bytes_in_flight: ByteBudget) -> None:
        self._channel = channel
        self._readers = readers
        self._bytes = bytes_in_flight

    async def read_all(self, context: TurnContext, backend: Backend, files: Sequence[Attachment]) -> list[ReadFile]:
        """One result for each file, in order."""
        wanted, surplus = files[:MAX_FILES], files[MAX_FILES:]
        documents = sum(not file.media_type.startswith("image/") for file in wanted)
        max_chars = backend.max_document_chars // max(1, documents)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._read(context, file, max_chars, backend)) for file in wanted]
        too_many = (tr("Only {limit} files are read at a time.", limit=MAX_FILES),)
        return [task.result() for task in tasks] + [
            ReadFile(file.name, notes=too_many, failed=True) for file in surplus
        ]

    async def _read(self, context: TurnContext, attachment: Attachment, max_chars: int, backend: Backend) -> ReadFile:
        name = attachment.name[:MAX_NAME_CHARS]
        limit = context.settings.channel.max_attachment_bytes
        path = ""
        try:
            if attachment.unreadable:
                raise Unreadable(tr("{name} was not read: {why}.", name=name, why=tr(attachment.unreadable)))
            if not attachment.media_type:
                raise Unreadable(tr("This is not supported: {name}.", name=name))
            if attachment.size > limit:
                raise TooLong
            async with self._bytes.hold(COPIES * (attachment.size or limit), context.user_id):
                await self._readers.expect(attachment.media_type)
                file = File(
                    name, await self._download(context, attachment, limit), attachment.media_type, attachment.voice
                )
                if _is_document(file) and await backend.takes_as_is(file.media_type):
                    return ReadFile(name, original=await context.store.blobs.save(context.job.id, file))
                path = await _save_for_agent(context, file)
                reading = await self._read_once(context, file, max_chars, backend.takes_images)
                images = [await context.store.blobs.save(context.job.id, image) for image in reading.images]
            return ReadFile(name, reading.text, tuple(images), reading.notes, reading.is_speech, path=path)
        except Unreadable as error:
            if path:
                # The agent has tools of its own for what we cannot read, such as an archive.
                return ReadFile(name, path=path)
            why = str(error)
        except TooLong:
            why = tr(
                "{name} is too large: the limit is {limit:g} MB.",
                name=name,
                limit=context.settings.channel.max_attachment_mb,
            )
        except ChannelError as error:
            log.warning("file not downloaded", cause=str(error))
            if isinstance(error, Misconfigured):
                why = tr("{name} could not be downloaded. The bot's owner must fix this: {why}.", name=name, why=error)
            else:
                why = tr("{name} could not be downloaded. Please send it again.", name=name)
        return ReadFile(name, notes=(why,), failed=True)

    async def _download(self, context: TurnContext, attachment: Attachment, limit: int) -> bytes:
        async def attempt() -> bytes:
            return await within(DOWNLOAD_TIMEOUT_S, self._channel.download(attachment, limit))

        if not attachment.blob:
            return await with_retries(attempt, attempts=DOWNLOAD_ATTEMPTS, within_s=RETRY_WITHIN_S)
        if (content := await context.store.blobs.load(attachment.blob)) is None:
            raise ChannelError("the upload has been deleted")
        return content

    async def _read_once(self, context: TurnContext, file: File, max_chars: int, takes_images: bool) -> Reading:
        """A transcription is slow and paid for, so it is stored at once and a restart or a retry finds it again."""
        blobs, heard = context.store.blobs, f"{hash_of(file.content)}/heard"
        if stored := await blobs.load(heard):
            text, *notes = json.loads(stored)
            return Reading(text, notes=tuple(Translated.of(*note) for note in notes), is_speech=True)
        reading = await self._readers.read(
            file, max_chars=max_chars, takes_images=takes_images, meter=context.meter, person=context.user_id
        )
        if reading.is_speech:
            notes = [(note, english(note)) for note in reading.notes]
            await blobs.save_as(context.job.id, heard, json.dumps([reading.text, *notes]).encode())
        return reading


async def _save_for_agent(context: TurnContext, file: File) -> str:
    """Gives its path, if it was saved. A voice note is only a way to say the question."""
    if not (folder := context.settings.agent.cwd) or file.voice:
        return ""
    try:
        return await save_for_turn(context.store.blobs, context.job.id, folder, file)
    except OSError as error:
        log.warning("file not saved for the agent", cause=str(error))
        context.note(tr("{name} could not be saved in the agent's folder.", name=one_line(file.name)))
        return ""


def _is_document(file: File) -> bool:
    """Images, plain text and voice notes lose nothing by being read, and every agent understands the result."""
    return not (file.voice or file.media_type.startswith("image/") or is_text_type(file.media_type))

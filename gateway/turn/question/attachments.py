"""Downloads a question's files, has each one read, and stores the images that come of it."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, stop_before_delay

from channels.errors import ChannelError, Misconfigured, RetryAfter, TooLong, within
from channels.files import File, StoredFile, hash_of, is_text_type
from channels.inbound import Attachment
from config.language import Translated, english, tr
from gateway.backends.base import Backend
from gateway.readers.readers import MAX_NAME_CHARS
from gateway.readers.reading import Reading, Unreadable
from gateway.turn.context import TurnContext

MAX_FILES = 10
COPIES = 2
"""A file is in memory twice over while it is downloaded, and again while it is handed to a reader."""
DOWNLOAD_ATTEMPTS = 6
FIRST_BACKOFF_S = 0.25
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


async def read_files(context: TurnContext, backend: Backend, files: Sequence[Attachment]) -> list[ReadFile]:
    """One result for each file, in order."""
    wanted, surplus = files[:MAX_FILES], files[MAX_FILES:]
    documents = sum(not file.media_type.startswith("image/") for file in wanted)
    max_chars = backend.max_document_chars // max(1, documents)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_read(context, file, max_chars, backend)) for file in wanted]
    too_many = (tr("Only {limit} files are read at a time.", limit=MAX_FILES),)
    return [task.result() for task in tasks] + [ReadFile(file.name, notes=too_many, failed=True) for file in surplus]


async def _read(context: TurnContext, attachment: Attachment, max_chars: int, backend: Backend) -> ReadFile:
    bot, name = context.bot, attachment.name[:MAX_NAME_CHARS]
    limit = bot.settings.max_attachment_bytes
    try:
        if not attachment.media_type:
            raise Unreadable(tr("This is not supported: {name}.", name=name))
        if attachment.size > limit:
            raise TooLong
        async with bot.services.bytes_in_flight.hold(COPIES * (attachment.size or limit)):
            file = File(name, await _download(context, attachment, limit), attachment.media_type, attachment.voice)
            if _is_document(file) and await backend.takes_as_is(file.media_type):
                return ReadFile(name, original=await bot.store.blobs.save(context.job.id, file))
            reading = await _read_once(context, file, max_chars, backend.takes_images)
            images = [await bot.store.blobs.save(context.job.id, image) for image in reading.images]
        return ReadFile(name, reading.text, tuple(images), reading.notes, reading.is_speech)
    except Unreadable as error:
        why = str(error)
    except TooLong:
        why = tr("{name} is too large: the limit is {limit:g} MB.", name=name, limit=bot.settings.max_attachment_mb)
    except ChannelError as error:
        log.warning("file not downloaded", cause=str(error))
        if isinstance(error, Misconfigured):
            why = tr("{name} could not be downloaded. The bot's owner must fix this: {why}.", name=name, why=error)
        else:
            why = tr("{name} could not be downloaded. Please send it again.", name=name)
    return ReadFile(name, notes=(why,), failed=True)


def _is_document(file: File) -> bool:
    """Images, plain text and voice notes lose nothing by being read, and every agent understands the result."""
    return not (file.voice or file.media_type.startswith("image/") or is_text_type(file.media_type))


async def _download(context: TurnContext, attachment: Attachment, limit: int) -> bytes:
    async def attempt() -> bytes:
        return await within(DOWNLOAD_TIMEOUT_S, context.bot.channel.download(attachment, limit))

    if not attachment.blob:
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, ChannelError) and error.transient),
            wait=_pause_s,
            stop=stop_after_attempt(DOWNLOAD_ATTEMPTS) | stop_before_delay(RETRY_WITHIN_S),
            reraise=True,
        )
        return await retrying(attempt)
    if (content := await context.bot.store.blobs.load(attachment.blob)) is None:
        raise ChannelError("the upload has been deleted")
    return content


def _pause_s(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.seconds if isinstance(error, RetryAfter) else FIRST_BACKOFF_S * 2.0 ** (state.attempt_number - 1)


async def _read_once(context: TurnContext, file: File, max_chars: int, takes_images: bool) -> Reading:
    """A transcription is slow and paid for, so it is stored at once and a restart or a retry finds it again."""
    blobs, heard = context.bot.store.blobs, f"{hash_of(file.content)}/heard"
    if stored := await blobs.load(heard):
        text, *notes = json.loads(stored)
        return Reading(text, notes=tuple(Translated.of(*note) for note in notes), is_speech=True)
    readers, meter = context.bot.services.readers, context.bot.meter(context.job)
    reading = await readers.read(file, max_chars=max_chars, takes_images=takes_images, meter=meter)
    if reading.is_speech:
        notes = [(note, english(note)) for note in reading.notes]
        await blobs.save_as(context.job.id, heard, json.dumps([reading.text, *notes]).encode())
    return reading

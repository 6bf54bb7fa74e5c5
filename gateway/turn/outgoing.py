"""The files that go out with a reply."""

from collections.abc import Sequence
from dataclasses import replace

from channels.files import File, StoredFile
from channels.markup.page import Segment
from config.language import tr
from config.redaction import redact_file
from gateway.job import Job
from gateway.readers.kinds import UNKNOWN, kind_of
from gateway.readers.speech import SpeechError, speak
from gateway.tools.errors import ToolError
from gateway.tools.files import checked
from gateway.turn.bot import Bot
from gateway.turn.posts.notifier import Notifier

MAX_FILES = 20
"""In one reply."""
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def store_outgoing(bot: Bot, job: Job, file: File, attached: Sequence[StoredFile]) -> StoredFile:
    """Raises `ToolError` if the reply cannot take the file."""
    if len(attached) >= MAX_FILES:
        raise ToolError(tr("A reply can carry at most {limit} files, so the rest were not sent.", limit=MAX_FILES))
    file = checked(file)
    if file.media_type in PICTURE_TYPES and kind_of(file.content) == UNKNOWN:
        # A model that cannot draw often invents base64, and no chat could show the result.
        raise ToolError(tr("{name} does not hold a valid image, so it was not sent.", name=file.name))
    return await bot.store.blobs.save(job.id, replace(file, content=redact_file(file.content)))


async def spoken_answer(bot: Bot, job: Job, segments: Sequence[Segment], notifier: Notifier) -> File | None:
    if not (settings := bot.services.settings.speech.speak):
        return None
    try:
        answer = "\n\n".join(segment.text for segment in segments if segment.kind == "answer")
        return await speak(settings, answer, bot.meter(job))
    except SpeechError as error:
        await notifier.aside(job.as_notice(str(error), topic=f"speech/{job.conversation}", quiet_s=3600), "speech")
        return None

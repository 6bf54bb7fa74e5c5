"""Chooses the reader for a file."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec

import structlog

from channels.files import File
from config.schema.root import Settings
from gateway.turn import speech
from gateway.turn.readers.excerpt import excerpt
from gateway.turn.readers.kinds import has_sound, kind_of
from gateway.turn.readers.reading import Reading, Request, Unreadable
from gateway.turn.readers.workers import Workers
from gateway.turn.usage.meter import Meter, Model
from gateway.turn.usage.prices import IN_PROCESS

PARSE_TIMEOUT_S = 30
MAX_NAME_CHARS = 80
_DOWNLOAD_VARIABLES = (
    "HF_HOME", "HF_ENDPOINT", "HF_HUB_*", "XDG_CACHE_HOME", "SSL_CERT_*", "*_PROXY", "*_proxy",
)  # fmt: skip
"""What it takes to download a Whisper model, or to find one that was downloaded."""
log = structlog.get_logger()


class Readers:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        # With two parsers, one slow file does not hold up the other chats.
        self._parsers = Workers("gateway.turn.readers.parser", count=2, idle_s=30)
        self._whisper = Workers(
            "gateway.turn.readers.whisper", count=1, idle_s=300, variables=(*_DOWNLOAD_VARIABLES, "CUDA_*", "OMP_*")
        )

    async def read(self, file: File, *, max_chars: int, takes_images: bool, meter: Meter | None = None) -> Reading:
        """Raises `Unreadable`. Cancelling it ends the work."""
        file = File(_shown_name(file.name), file.content, kind_of(file.content))
        request = Request(file, max_chars, takes_images)
        if not file.content:
            raise Unreadable(f"{file.name} is empty.")
        if file.media_type.startswith("image/") and not takes_images:
            raise Unreadable(f"Images are not supported by this model, so {file.name} was left out.")
        try:
            if file.media_type.startswith(("audio/", "video/")):
                return await self._read_recording(request, meter)
            return await self._parsers.read(request, PARSE_TIMEOUT_S)
        except Unreadable as error:
            if error.cause:
                log.warning("file not read", kind=file.media_type, cause=error.cause)
            raise

    async def transcribe(self, recording: File, meter: Meter | None = None) -> Reading:
        """All that is said in a recording, which may be nothing. Raises `Unreadable`."""
        settings = self._settings().speech.transcribe
        if settings is None:
            raise Unreadable(
                f"I cannot listen to {recording.name}: transcription is off. "
                "The bot's owner can turn it on with the speech.transcribe setting."
            )
        if settings.type != "local":
            try:
                return Reading(await speech.transcribe(settings, recording, meter))
            except speech.SpeechError as error:
                raise Unreadable(str(error), error.cause) from None
        if not find_spec("faster_whisper"):
            raise Unreadable(
                f"I cannot listen to {recording.name}: the bot's owner has not installed the speech extra.",
                "faster-whisper is missing; install draftwire[speech]",
            )
        request = Request(recording, max_chars=0, takes_images=False)
        with meter.call("transcription", Model("speech", settings.model, IN_PROCESS)) if meter else nullcontext():
            return await self._whisper.read(
                request, settings.timeout_s, model=settings.model, language=settings.language
            )

    async def close(self) -> None:
        await self._parsers.close()
        await self._whisper.close()

    async def _read_recording(self, request: Request, meter: Meter | None) -> Reading:
        file = request.file
        is_video = file.media_type.startswith("video/")
        if is_video and not (has_sound(file.content) and self._settings().speech.transcribe):
            raise Unreadable(f"This is not supported: {file.name}. I cannot watch videos.")
        heard = await self.transcribe(file, meter)
        if not heard.text:
            raise Unreadable(
                f"I heard no speech in {file.name}" + (", and I cannot watch videos." if is_video else ".")
            )
        reading = excerpt(request, [(heard.text, f"of {len(heard.text):,}")])
        notes = (*heard.notes, *reading.notes)
        if is_video:
            notes += (f"Only the sound of {file.name} was heard. I cannot watch videos.",)
        return replace(reading, notes=notes, is_speech=True)


def _shown_name(name: str) -> str:
    """Notes quote the name, and each must stay one short line."""
    return " ".join(name.split())[:MAX_NAME_CHARS] or "the file"

"""Chooses the reader for a file."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec

import structlog

from channels.files import File
from config.language import tr
from config.schema.root import Settings
from config.schema.speech import TranscribeSettings
from gateway.byte_budget import MemoryBudget
from gateway.readers import speech
from gateway.readers.excerpt import excerpt
from gateway.readers.formats import module_for_type
from gateway.readers.kinds import has_sound, kind_of
from gateway.readers.reading import Reading, ReadRequest, Unreadable
from gateway.readers.workers import Workers
from gateway.usage.meter import Meter, Model
from gateway.usage.prices import IN_PROCESS
from providers.http.transport import Transport

PARSE_TIMEOUT_S = 30
MAX_NAME_CHARS = 80
_DOWNLOAD_VARIABLES = (
    "HF_HOME", "HF_ENDPOINT", "HF_HUB_*", "XDG_CACHE_HOME", "SSL_CERT_*", "*_PROXY", "*_proxy",
)  # fmt: skip
"""What it takes to download a Whisper model, or to find one that was downloaded."""
log = structlog.get_logger()


class Readers:
    def __init__(self, settings: Callable[[], Settings], memory: MemoryBudget | None = None) -> None:
        self.memory = memory or MemoryBudget()
        self._settings = settings
        self._parsers = Workers("gateway.readers.parser", self.memory.workers, idle_s=30)
        self.memory.limit_workers = self._parsers.limit_to
        self._whisper = Workers(
            "gateway.readers.whisper", None, idle_s=300, variables=(*_DOWNLOAD_VARIABLES, "CUDA_*", "OMP_*")
        )
        self._transports: dict[TranscribeSettings, Transport] = {}
        """They keep their connections, so that a voice note's answer waits for no handshake."""

    async def expect(self, media_type: str) -> None:
        """Gets ready for a file that is about to be downloaded. Its declared type is only a hint."""
        if not media_type.startswith(("audio/", "video/")):
            await self._parsers.prepare(f"gateway.readers.{module_for_type(media_type)}")

    async def read(
        self, file: File, *, max_chars: int, takes_images: bool, meter: Meter | None = None, person: str = ""
    ) -> Reading:
        """Raises `Unreadable`. Cancelling it ends the work. `person` is whose share of the workers it takes."""
        file = File(_shown_name(file.name), file.content, kind_of(file.content))
        request = ReadRequest(file, max_chars, takes_images)
        if not file.content:
            raise Unreadable(tr("{name} is empty.", name=file.name))
        if file.media_type.startswith("image/") and not takes_images:
            raise Unreadable(tr("Images are not supported by this model, so {name} was left out.", name=file.name))
        try:
            if file.media_type.startswith(("audio/", "video/")):
                return await self._read_recording(request, meter, person)
            return await self._parsers.read(request, PARSE_TIMEOUT_S, person)
        except Unreadable as error:
            if error.cause:
                log.warning("file not read", kind=file.media_type, cause=error.cause)
            raise

    async def transcribe(self, recording: File, meter: Meter | None = None, person: str = "") -> Reading:
        """All that is said in a recording, which may be nothing. Raises `Unreadable`."""
        settings = self._settings().speech.transcribe
        if settings is None:
            raise Unreadable(
                tr(
                    "I cannot listen to {name}: transcription is off. The bot's owner can turn it on with the "
                    "speech.transcribe setting.",
                    name=recording.name,
                )
            )
        if settings.type != "local":
            if settings not in self._transports:
                self._transports[settings] = speech.transport_to(settings)
            try:
                return Reading(await speech.transcribe(settings, recording, meter, self._transports[settings]))
            except speech.SpeechError as error:
                raise Unreadable(str(error), error.cause) from None
        if not find_spec("faster_whisper"):
            raise Unreadable(
                tr(
                    "I cannot listen to {name}: the bot's owner has not installed the speech extra.",
                    name=recording.name,
                ),
                "faster-whisper is missing; install draftwire[speech]",
            )
        request = ReadRequest(recording, max_chars=0, takes_images=False)
        with meter.call("transcription", Model("speech", settings.model, IN_PROCESS)) if meter else nullcontext():
            return await self._whisper.read(
                request, settings.timeout_s, person, model=settings.model, language=settings.language
            )

    def lend_place(self, person: str) -> AbstractAsyncContextManager[None]:
        """Counts another process as one of the two that read files."""
        return self._parsers.lend_place(person)

    async def close(self) -> None:
        await self._parsers.close()
        await self._whisper.close()
        for transport in self._transports.values():
            await transport.close()

    async def _read_recording(self, request: ReadRequest, meter: Meter | None, person: str) -> Reading:
        file = request.file
        is_video = file.media_type.startswith("video/")
        if is_video and not (has_sound(file.content) and self._settings().speech.transcribe):
            raise Unreadable(tr("This is not supported: {name}. I cannot watch videos.", name=file.name))
        heard = await self.transcribe(file, meter, person)
        if not heard.text:
            raise Unreadable(
                tr("I heard no speech in {name}, and I cannot watch videos.", name=file.name)
                if is_video
                else tr("I heard no speech in {name}.", name=file.name)
            )
        reading = excerpt(request, [(heard.text, tr("of {total:,}", total=len(heard.text)))])
        notes = (*heard.notes, *reading.notes)
        if is_video:
            notes += (tr("Only the sound of {name} was heard. I cannot watch videos.", name=file.name),)
        return replace(reading, notes=notes, is_speech=True)


def _shown_name(name: str) -> str:
    """Notes quote the name, and each must stay one short line."""
    return " ".join(name.split())[:MAX_NAME_CHARS] or "the file"

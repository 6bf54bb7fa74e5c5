"""Speech to text and text to speech, through an OpenAI-compatible endpoint."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import aiohttp
import structlog
from yarl import URL

from channels.files import File
from channels.markup.inline import Inline
from channels.markup.pieces import without_maths
from config.language import sentence, tr
from config.schema.providers import ProviderSettings
from config.schema.speech import SpeakSettings, TranscribeSettings
from gateway.readers import realtime
from gateway.readers.kinds import kind_of, suffix_of
from gateway.store.counters import DAY_S
from gateway.store.usage import Call, Purpose
from gateway.tasks import in_thread
from gateway.usage.meter import Meter, Model
from providers.errors import ProviderError
from providers.http.retry import retrying
from providers.http.transport import Transport

DEFAULT_URL = "https://api.openai.com/v1"
MAX_SPOKEN_CHARS = 4096
"""The most that OpenAI takes in one request."""
MAX_RESPONSE_BYTES = 25_000_000
SILENCE_PROBABILITY = 0.8
VOICE_KINDS = ("audio/ogg", "audio/mpeg", "audio/mp4")
"""The formats that chat apps play as a voice note."""
_EMOJI = (
    r"(?:[[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u2600-\u27bf]--[©®™‼⁉♭♮♯\p{N}]]"
    r"[\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*)+"
)
"""With their joiners and tags. Many voices read out an emoji's name."""
_KEYCAP = r"\ufe0f?\u20e3"
_REASONS = {
    "auth": sentence("the speech service did not accept the bot's key"),
    "unknown_model": sentence("the speech service does not know the configured model or address"),
    "quota": sentence("the speech service's quota is spent"),
    "rate_limit": sentence("the speech service is busy"),
    "bad_request": sentence("the speech service rejected it"),
    "refusal": sentence("the speech service rejected it"),
    "context_overflow": sentence("it is too long for the speech service"),
}
log = structlog.get_logger()


class SpeechError(Exception):
    """Its message is one line for the chat. `cause` is what the endpoint said, which is for the owner only."""

    def __init__(self, failure: str, error: ProviderError) -> None:
        why = tr(_REASONS.get(error.kind, sentence("the speech service gave no usable answer")))
        super().__init__(tr("{failure}: {why}.", failure=failure, why=why))
        self.cause = error.cause


def transport_to(settings: TranscribeSettings | SpeakSettings) -> Transport:
    """Goes the way of a model call, so that proxies, redirects and errors are treated alike."""
    return Transport(ProviderSettings(model=settings.model), URL(settings.base_url or DEFAULT_URL), _headers(settings))


async def transcribe(
    settings: TranscribeSettings, recording: File, meter: Meter | None = None, transport: Transport | None = None
) -> str:
    """The words in a recording, or an empty string if nobody speaks. Raises `SpeechError`.

    Without a `transport`, it opens a connection of its own.
    """
    try:
        # Only the verbose format tells silence from speech, and only Whisper models on some servers offer it.
        if "whisper" in settings.model.lower():
            try:
                return await _transcribe_as("verbose_json", settings, recording.content, meter, transport)
            except ProviderError as error:
                if error.kind != "bad_request":
                    raise
        return await _transcribe_as("json", settings, recording.content, meter, transport)
    except ProviderError as error:
        raise SpeechError(tr("{name} could not be transcribed", name=recording.name), error) from None


async def speak(settings: SpeakSettings, markdown: str, meter: Meter | None = None) -> File | None:
    """An answer as a voice note, or None if it has nothing to say aloud. Raises `SpeechError`."""
    # The first call imports a parser, which must not hold up the event loop.
    if not (text := await in_thread(spoken, markdown)):
        return None
    try:
        with _measured(meter, "speech", settings) as call:
            audio = await _audio_of(settings, text, call)
        kind = kind_of(audio)
        if not kind.startswith("audio/"):
            raise ProviderError("unavailable", "The response is not audio")
    except ProviderError as error:
        log.warning("answer not spoken", cause=error.cause)
        raise SpeechError(tr("The answer could not be spoken"), error) from None
    return File(f"answer.{suffix_of(kind)}", audio, kind, voice=kind in VOICE_KINDS)


def spoken(markdown: str) -> str:
    """The text without its markup, code and emoji. A long one ends after the last whole sentence that fits."""
    # Parsing runs on the event loop, so it is spared the text that is too far down to be spoken.
    text = "\n".join(_spoken_lines(markdown[: 5 * MAX_SPOKEN_CHARS]))
    if len(text) <= MAX_SPOKEN_CHARS:
        return text
    sentences = re.match(r".*([.!?](?=\s)|[。！？\n])", text[:MAX_SPOKEN_CHARS], re.DOTALL)
    return sentences[0].strip() if sentences and sentences.end() > MAX_SPOKEN_CHARS / 2 else text[:MAX_SPOKEN_CHARS]


def silence() -> bytes:
    """A recording of one silent second, with which to try a transcriber."""
    return realtime.as_wav(bytes(32_000), 16_000)


async def _audio_of(settings: SpeakSettings, text: str, call: Call | None) -> bytes:
    if "realtime" in settings.model.lower():
        base_url = URL(settings.base_url or DEFAULT_URL)
        return await _in_time(
            settings, partial(realtime.read_aloud, settings, base_url, _headers(settings), text, call)
        )
    request = {"model": settings.model, "voice": settings.voice, "input": text, "response_format": "opus"}
    audio = await _post(settings, "speech", json.dumps(request).encode(), "application/json")
    if call:
        call.characters = len(text)
        call.estimated = False
    return audio


def _spoken_lines(markdown: str) -> Iterator[str]:
    import regex
    from markdown_it import MarkdownIt

    parts: list[str] = []
    for token in MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline").parse(markdown):
        if token.type == "list_item_open" and token.info:
            parts.append(token.info)
        elif token.type == "inline":
            # The chat's own parser is used, because it knows that the stars in 12*5*3 are not emphasis.
            text = "".join(span.text for span in without_maths(Inline(token.content, re.compile("")).spans))
            text = regex.sub(_EMOJI, " ", regex.sub(_KEYCAP, "", text), flags=regex.V1)
            parts.append(" ".join(re.sub(r"https?://(?:www\.)?([^\s/]+)\S*", r"\1", text).split()))
        elif token.type in ("paragraph_close", "heading_close", "tr_close"):
            if line := ", ".join(filter(None, parts)):
                # A voice pauses only at punctuation, which headings, list items and table rows often lack.
                yield f"{line}." if line[-1].isalnum() else line
            parts = []


async def _transcribe_as(
    response_format: str, settings: TranscribeSettings, audio: bytes, meter: Meter | None, transport: Transport | None
) -> str:
    form = aiohttp.FormData({"model": settings.model, "response_format": response_format})
    if settings.language:
        # This family takes a list, and must not be sent both fields.
        form.add_field("languages[]" if "gpt-transcribe" in settings.model.lower() else "language", settings.language)
    # OpenAI takes the format from the name's ending, and a voice note's own name may have none.
    kind = kind_of(audio)
    form.add_field("file", audio, filename=f"recording.{suffix_of(kind)}", content_type=kind)
    body = form()
    with _measured(meter, "transcription", settings) as call:
        response = await _post(settings, "transcriptions", await body.as_bytes(), body.content_type, transport)
        return _words_in(response, call)


def _words_in(response: bytes, call: Call | None) -> str:
    try:
        result = json.loads(response)
        if call:
            _count(result, call)
        # Whisper makes up a few words, such as "Thank you.", for a recording in which nobody speaks.
        silent = [(part.get("no_speech_prob") or 0) > SILENCE_PROBABILITY for part in result.get("segments") or ()]
        return "" if silent and all(silent) else str(result["text"].strip())
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ProviderError("unavailable", "The response is not a transcription") from None


def _count(result: Any, call: Call) -> None:
    """A model is billed either by tokens or by the recording's length. A count that makes no sense is left out."""
    with suppress(ValueError, TypeError, AttributeError, OverflowError):
        usage = result.get("usage") or {}
        call.input_tokens, call.output_tokens = (int(usage.get(f"{way}_tokens") or 0) for way in ("input", "output"))
        seconds = float(usage.get("seconds") or result.get("duration") or 0)
        call.audio_seconds = seconds if 0 < seconds < DAY_S else 0.0
        call.estimated = not (call.input_tokens or call.audio_seconds)


def _measured(
    meter: Meter | None, purpose: Purpose, settings: TranscribeSettings | SpeakSettings
) -> AbstractContextManager[Call | None]:
    if not meter:
        return nullcontext()
    return meter.call(
        purpose, Model("speech", settings.model, str(URL(settings.base_url or DEFAULT_URL).with_user(None)))
    )


async def _post(
    settings: TranscribeSettings | SpeakSettings,
    route: str,
    body: bytes,
    content_type: str,
    kept: Transport | None = None,
) -> bytes:
    base_url = URL(settings.base_url or DEFAULT_URL)
    url = (base_url / "audio" / route).with_query(base_url.query)
    transport = kept or transport_to(settings)

    async def attempt() -> bytes:
        payload = aiohttp.BytesPayload(body, content_type=content_type)
        response = await transport.post(url, payload, settings.timeout_s, streaming=False)
        content = bytearray()
        try:
            while chunk := await response.read():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise ProviderError("too_large", f"The response is larger than {MAX_RESPONSE_BYTES:,} bytes")
        finally:
            response.close(complete=False)
        return bytes(content)

    try:
        return await _in_time(settings, attempt)
    finally:
        if not kept:
            await transport.close()


def _headers(settings: TranscribeSettings | SpeakSettings) -> dict[str, str]:
    key = {"authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
    return {"user-agent": "draftwire", **key}


async def _in_time(settings: TranscribeSettings | SpeakSettings, attempt: Callable[[], Awaitable[bytes]]) -> bytes:
    """Tries as often as a model call does, within the one time limit."""
    try:
        async with asyncio.timeout(settings.timeout_s):
            audio: bytes = await retrying(ProviderSettings(model=settings.model).max_retries)(attempt)
            return audio
    except TimeoutError:
        raise ProviderError("unavailable", f"No answer within {settings.timeout_s:g} s (timeout_s)") from None

"""A provider that speaks one wire format over HTTP."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog
from yarl import URL

from config.payloads import MALFORMED, Json
from config.redaction import redact
from config.schema.providers import ProviderSettings
from providers.base import Provider
from providers.builder import MessageBuilder
from providers.errors import ProviderError, blames_images, reported
from providers.footprint import TEXT_COPIES
from providers.history import replayable
from providers.http.body import BodyWithImages, StoredImage
from providers.http.framing import DONE, ServerSentEvents, check_size, parse
from providers.http.retry import RETRIES_SPENT, retrying
from providers.http.room import make_room
from providers.http.transport import StreamedBody, Transport
from providers.messages import AssistantMessage, Message, ToolSpec, images_in
from providers.rejections import Rejections
from providers.stream import MessageStream, Source
from providers.wire import Decoder, Format, Request

MAX_CONTINUATIONS = 8
LONGEST_COOLDOWN_S = 3600

log = structlog.get_logger()


class RemoteProvider(Provider):
    def __init__(self, settings: ProviderSettings, wire: Format) -> None:
        self.settings = settings
        self.supports_streaming = self.supports_streaming_tool_events = settings.streaming
        self.max_retries = settings.max_retries
        self.idle_timeout_s = settings.idle_timeout_s or wire.idle_timeout_s
        self._wire = wire
        self._rejections = Rejections()
        self._url = URL(settings.url)
        self.address = str(self._url.with_user(None).with_query(None)).rstrip("/")
        key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        extra = {name.lower(): value.get_secret_value().strip() for name, value in settings.extra_headers.items()}
        headers = {"content-type": "application/json", "user-agent": "draftwire", **wire.headers}
        if key:
            key_header = settings.api_key_header or wire.key_header
            headers |= {key_header.lower(): key} if key_header else {"authorization": f"Bearer {key}"}
        self._transport = Transport(settings, self._url, headers | extra)
        passwords = (self._url.password, URL(self._transport.proxy or "").password)
        secrets = [*passwords, *self._url.query.values(), *(value.rpartition(" ")[2] for value in extra.values())]
        self._secrets = [secret for secret in (key, *secrets) if secret and len(secret) > 3]

    async def stream(
        self,
        messages: Sequence[Message],
        *,
        system_prompt: str = "",
        tools: Sequence[ToolSpec] = (),
        model: str | None = None,
    ) -> MessageStream:
        return self._call(messages, system_prompt, tools, model, self.settings.streaming)

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        system_prompt: str = "",
        tools: Sequence[ToolSpec] = (),
        model: str | None = None,
    ) -> AssistantMessage:
        return await self._call(messages, system_prompt, tools, model, False).result()

    async def close(self) -> None:
        await self._transport.close()

    def _call(
        self, messages: Sequence[Message], system: str, tools: Sequence[ToolSpec], model: str | None, stream: bool
    ) -> MessageStream:
        model = model or self.settings.model
        origin = f"{self.settings.type} {self.address} {model}"
        request = Request(self.settings, model, tuple(messages), system, tuple(tools), stream, origin)
        return MessageStream(partial(self._converse, request), origin)

    async def _converse(self, request: Request, builder: MessageBuilder) -> Source:
        paused: list[Message] = []
        retries = 0
        for _ in range(1 + MAX_CONTINUATIONS):
            decoder, framing = self._wire.decoder(builder), self._wire.framing()
            body, retries = await self._open(request, paused, retries)
            try:
                chunk = await body.read()
                # Some servers answer a request for a stream with one JSON document, an error above all.
                if not request.stream or (isinstance(framing, ServerSentEvents) and chunk.startswith((b"{", b"[{"))):
                    await _decode_whole(decoder, chunk, body)
                    chunk = b""
                while chunk and not _decode(decoder, framing.feed(chunk)):
                    yield None
                    await make_room(builder.footprint + TEXT_COPIES * framing.unfinished_bytes, body.backlog)
                    if builder.begin_rest and not body.backlog.is_behind and not decoder.may_end:
                        builder.merges_deltas = body.rest(builder.begin_rest)
                    chunk = await body.read()
                if not decoder.ended:
                    _decode_end(decoder, framing.feed(b"\n\n"))
                decoder.close()
            except ProviderError as error:
                raise self._explained(_checked_for_images(error, request), retries) from None
            except MALFORMED as error:
                cause = f"The response is not in the {self.settings.type} format ({type(error).__name__})"
                raise self._explained(ProviderError("unavailable", cause), retries) from None
            finally:
                body.close(complete=decoder.ended)
            if not decoder.paused:
                builder.cut_short |= self._ran_out_of_tokens(builder)
                return
            yield None
            paused = [builder.message]
        builder.cut_short = True

    def _ran_out_of_tokens(self, builder: MessageBuilder) -> bool:
        """Some servers report a normal end at the token limit, as Ollama's Responses API does."""
        is_at_limit = builder.usage is not None and builder.usage.output_tokens == self.settings.max_tokens
        return is_at_limit and not builder.message.tool_calls

    async def _open(self, request: Request, paused: list[Message], retries_spent: int) -> tuple[StreamedBody, int]:
        """The response's body, and the retries spent by then."""
        settings, limit_s = self.settings, self.idle_timeout_s if request.stream else self.settings.request_timeout_s
        query = {**self._url.query, **(self._wire.stream_query if request.stream else {})}
        if settings.api_version:
            query["api-version"] = settings.api_version
        url = self._url.with_path(self._wire.path(self._url.path.rstrip("/"), request)).with_query(query)
        post = partial(self._post, url, limit_s, request, paused)
        retry = retrying(self.max_retries - RETRIES_SPENT.get() - retries_spent)
        try:
            body: StreamedBody = await retry(post)
        except ProviderError as error:
            if error.retry_after_s:
                self.cooldown_until = time.monotonic() + min(error.retry_after_s, LONGEST_COOLDOWN_S)
            raise self._explained(error, self.max_retries) from None
        return body, retries_spent + retry.statistics["attempt_number"] - 1

    async def _post(self, url: URL, limit_s: float, request: Request, paused: list[Message]) -> StreamedBody:
        """Posts the request, and again without any part that the server rejects and that it can do without."""
        suspects: set[int] = set()
        data = self._encoded(request, paused, suspects)
        stored = [image for each in request.messages for image in images_in(each) if isinstance(image, StoredImage)]
        while True:
            try:
                payload = BodyWithImages(data, stored) if stored else data
                body = await self._transport.post(url, payload, limit_s, streaming=request.stream)
            except ProviderError as error:
                rejected = data
                while data == rejected:
                    if not (more := self._rejections.suspects(error, request, suspects)):
                        raise _checked_for_images(error, request) from None
                    suspects |= more
                    data = self._encoded(request, paused, suspects)
                cause = self._presentable(error.cause)
                log.warning("the server rejected earlier reasoning or a tool's schema, asking without it", cause=cause)
            else:
                self._rejections.remember(suspects)
                return body

    def _encoded(self, request: Request, paused: list[Message], suspects: set[int]) -> bytes:
        request = self._rejections.avoided(request, suspects)
        request = replace(request, messages=[*request.messages, *paused])
        history = replayable(request, images_in_results=self._wire.takes_images_in_results)
        fields = _merged(self._wire.body(replace(request, messages=history)), self.settings.extra_body)
        try:
            return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        except TypeError as error:
            raise ProviderError("bad_request", f"The request is not valid JSON: {error}") from None

    def _explained(self, error: ProviderError, retries_spent: int) -> ProviderError:
        explained = ProviderError(error.kind, f"{self.address}: {self._presentable(error.cause)}. {error.remedy}")
        explained.retries_spent = retries_spent
        return explained

    def _presentable(self, cause: str) -> str:
        return " ".join(redact(cause, also=self._secrets)[:600].split()).rstrip(".")


def _checked_for_images(error: ProviderError, request: Request) -> ProviderError:
    """Makes an error about images the fault of this one request, which is not retried and cools no provider down."""
    if not (request.settings.images and blames_images(error, request.model) and any(map(images_in, request.messages))):
        return error
    rejection = ProviderError("bad_request", error.cause)
    rejection.remedy = "The model rejected an image. If it takes none, set images: false for this provider."
    return rejection


def _decode(decoder: Decoder, payloads: Iterable[Any]) -> bool:
    """Whether the terminal marker has come. Nothing after it is read."""
    if not decoder.ended:
        for payload in payloads:
            if payload is DONE:
                decoder.feed_done()
            elif error := payload.get("error"):
                raise reported(error)
            else:
                decoder.feed(payload)
            if decoder.ended:
                break
    return decoder.ended


def _decode_end(decoder: Decoder, last_payloads: Iterable[Any]) -> None:
    try:
        complete = _decode(decoder, last_payloads) or decoder.may_end
    except ValueError:
        complete = False
    if not complete:
        raise ProviderError("truncated", "The reply was truncated: the stream closed before its end marker")


async def _decode_whole(decoder: Decoder, start: bytes, body: StreamedBody) -> None:
    data = bytearray(start)
    while chunk := await body.read():
        data += chunk
        check_size(len(data))
        await make_room(TEXT_COPIES * len(data), body.backlog)
    document = parse(data)
    if isinstance(document, list) or document.get("error"):
        raise reported(document)
    decoder.feed_whole(document)


def _merged(base: Json, extra: Json) -> Json:
    """Mappings merge, and null removes a field."""
    merged = dict(base)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = _merged(merged[name], value)
        else:
            merged[name] = value
    return merged

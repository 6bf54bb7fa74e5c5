"""A provider that speaks one wire format over HTTP."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog
from yarl import URL

from config.schema.providers import ProviderSettings
from providers.base import Provider
from providers.builder import MessageBuilder
from providers.errors import REMEDIES, ProviderError, blames_reasoning, reported
from providers.history import as_foreign, replayable
from providers.http.framing import DONE, ServerSentEvents, check_size, parse
from providers.http.retry import RETRIES_SPENT, retrying
from providers.http.transport import Body, Transport
from providers.messages import AssistantMessage, Json, Message, ToolSpec
from providers.stream import MessageStream, Source
from providers.wire import Decoder, Format, Request

MAX_CONTINUATIONS = 8
LONGEST_REST_S = 3600
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

log = structlog.get_logger()


class RemoteProvider(Provider):
    def __init__(self, settings: ProviderSettings, wire: Format) -> None:
        self.settings = settings
        self.supports_streaming = self.supports_streaming_tool_events = settings.streaming
        self.max_retries = settings.max_retries
        self.idle_timeout_s = settings.idle_timeout_s or wire.idle_timeout_s
        self._wire = wire
        self._url = URL(settings.base_url or wire.default_url)
        self._address = str(self._url.with_user(None).with_query(None)).rstrip("/")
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
        origin = f"{self.settings.type} {self._address} {model}"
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
                    chunk = await body.read()
                if not decoder.ended:
                    _decode_end(decoder, framing.feed(b"\n\n"))
                decoder.close()
            except ProviderError as error:
                raise self._explained(error, retries) from None
            except _UNREADABLE as error:
                cause = f"The response is not in the {self.settings.type} format ({type(error).__name__})"
                raise self._explained(ProviderError("unavailable", cause), retries) from None
            finally:
                body.close(complete=decoder.ended)
            if not decoder.paused:
                return
            yield None
            paused = [builder.message]
        builder.cut_short = True

    async def _open(self, request: Request, paused: list[Message], retries_spent: int) -> tuple[Body, int]:
        """The response's body, and the retries spent by then."""
        settings, limit_s = self.settings, self.idle_timeout_s if request.stream else self.settings.request_timeout_s
        query = {**self._url.query, **(self._wire.stream_query if request.stream else {})}
        if settings.api_version:
            query["api-version"] = settings.api_version
        url = self._url.with_path(self._wire.path(self._url.path.rstrip("/"), request)).with_query(query)
        data = self._encoded(request, [*request.messages, *paused])

        async def post() -> Body:
            nonlocal data
            try:
                return await self._transport.post(url, data, limit_s, streaming=request.stream)
            except ProviderError as error:
                # Signatures expire, or are bound to a key, a prompt or turns that have since been summarised.
                # Sent again on every turn, one would end the conversation for good.
                if not blames_reasoning(error):
                    raise
                rejected, data = data, self._encoded(request, [*as_foreign(request.messages), *paused])
                if data == rejected:
                    raise
            log.info("earlier reasoning was rejected, asking without it")
            return await self._transport.post(url, data, limit_s, streaming=request.stream)

        retry = retrying(self.max_retries - RETRIES_SPENT.get() - retries_spent)
        try:
            body: Body = await retry(post)
        except ProviderError as error:
            if error.retry_after_s:
                self.resting_until = time.monotonic() + min(error.retry_after_s, LONGEST_REST_S)
            raise self._explained(error, self.max_retries) from None
        return body, retries_spent + retry.statistics["attempt_number"] - 1

    def _encoded(self, request: Request, messages: list[Message]) -> bytes:
        history = replayable(replace(request, messages=messages), images_in_results=self._wire.takes_images_in_results)
        fields = _merged(self._wire.body(replace(request, messages=history)), self.settings.extra_body)
        try:
            return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        except TypeError as error:
            raise self._explained(ProviderError("bad_request", f"The request is not valid JSON: {error}"), 0) from None

    def _explained(self, error: ProviderError, retries_spent: int) -> ProviderError:
        cause = error.cause
        for secret in self._secrets:
            cause = cause.replace(secret, "[redacted]")
        cause = " ".join(cause[:600].split()).rstrip(".")
        explained = ProviderError(error.kind, f"{self._address}: {cause}. {REMEDIES[error.kind]}")
        explained.retries_spent = retries_spent
        return explained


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


async def _decode_whole(decoder: Decoder, start: bytes, body: Body) -> None:
    data = bytearray(start)
    while chunk := await body.read():
        data += chunk
        check_size(len(data))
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

"""The API's routes: who is calling, what the request holds, and the answer."""

import asyncio
import hashlib
import hmac
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from channels.caching import remember
from config.redaction import redact_error
from config.schema.api import HookSettings
from gateway.delivery.posts import text_of
from gateway.http.api import hooks
from gateway.http.api.bodies import (
    ApiError,
    Message,
    NewMessage,
    Replacement,
    parse_json,
    parsed_size,
    try_later,
    validated,
)
from gateway.http.api.limits import MAX_BODY_BYTES, MAX_HOOK_VALUES, MAX_KEY_CHARS, MAX_POST_BYTES, MAX_VALUES
from gateway.http.api.openapi import description
from gateway.http.api.posting import ApiClient, NewMessages
from gateway.http.api.replacing import Replacer
from gateway.http.guard import bearer_token
from gateway.http.host import Host
from gateway.job import CLIENT_PREFIX
from gateway.store.api_messages import ApiMessage, ApiMessages, State
from gateway.store.open_texts import OpenTexts
from gateway.store.scope import BotScope
from gateway.tasks import in_thread

OFF = "The API is off. Add a client under `api.clients` to turn it on."
TIMEOUT_S = 30.0
UNCOUNTED_BYTES = 2**16
MAX_REMEMBERED = 1000
UNVERIFIED = "unverified hooks"
"""Whose share of the memory a body takes until its signature is checked, as anyone can send one."""
log = structlog.get_logger()


class ApiRoutes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._messages = ApiMessages(host.services.database)
        self._new_messages = NewMessages(host, self._messages)
        self._replacer = Replacer()
        self._found: dict[str, ApiMessage] = {}
        """Messages that were open when last looked up, so that a replacement takes one transaction and not two."""

    def application(self) -> web.Application:
        """To be mounted at `/api`."""
        app = web.Application(middlewares=[self._as_json_errors])
        app.router.add_get("/v1/openapi.json", self._describe, allow_head=False)
        app.router.add_post("/v1/messages", self._post)
        app.router.add_get("/v1/messages/{id:[^/]+}", self._get, allow_head=False)
        app.router.add_put("/v1/messages/{id:[^/]+}", self._replace)
        app.router.add_post("/v1/hooks/{name:[^/]+}", self._hook)
        return app

    @web.middleware
    async def _as_json_errors(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._host.services.settings.api.clients:
            return ApiError(404, OFF).response()
        try:
            async with asyncio.timeout(TIMEOUT_S):
                return await handler(request)
        except ApiError as error:
            return error.response()
        except web.HTTPMethodNotAllowed as error:
            methods = sorted(error.allowed_methods)
            return ApiError(405, f"Use {' or '.join(methods)}.", headers={"Allow": ", ".join(methods)}).response()
        except web.HTTPNotFound:
            return ApiError(404, "There is no such address. /api/v1/openapi.json lists them.").response()
        except TimeoutError:
            return try_later(503, "The request took too long. Repeat it with the same Idempotency-Key.", 1).response()
        except Exception:
            log.exception("internal error")
            return ApiError(500, "Something went wrong in the gateway. Its log has the cause.").response()

    async def _describe(self, request: web.Request) -> web.Response:
        return web.json_response(description())

    async def _post(self, request: web.Request) -> web.Response:
        client, key = self._client(request), _idempotency_key(request)
        async with self._body(request, client, MAX_POST_BYTES, MAX_VALUES) as body:
            message = validated(NewMessage, body)
            client.check_rights(message)
            message.check()
            return await self._accept(client, key, message, message.model_dump(exclude_defaults=True))

    async def _hook(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        # A signature can be checked only once the body has been read, so until then it names no client.
        is_signed = hooks.SIGNATURE in request.headers and not bearer_token(request)
        client = self._signer(name) if is_signed else self._client(request, request.headers.get(hooks.TOKEN, ""))
        key = _idempotency_key(request)
        if name != client.name or not client.settings.hook:
            raise ApiError(404, "This client has no such hook. Its address is /api/v1/hooks/ and the client's name.")
        person = UNVERIFIED if is_signed else CLIENT_PREFIX + name
        async with self._bytes(request, person, MAX_BODY_BYTES) as raw:
            if is_signed and not hooks.is_signed_with(client.settings.token, raw, request.headers):
                raise _wrong_signature()
            key = key or hooks.delivery_key(raw, request.headers)
            hooks.unwrap_form(raw)
            return await self._fill_hook(client, client.settings.hook, key, raw, hooks.event_name(request.headers))

    async def _fill_hook(
        self, client: ApiClient, hook: HookSettings, key: str, raw: bytearray, event: str
    ) -> web.Response:
        async with self._parsed(raw, CLIENT_PREFIX + client.name, MAX_HOOK_VALUES) as body:
            # A large body may keep a template's loops busy for a while.
            if not (message := await in_thread(hooks.message_from, hook, body, event)):
                return web.Response(status=204)
            return await self._accept(replace(client, through_hook=True), key, message, ["hook", body])

    async def _accept(self, client: ApiClient, key: str, message: NewMessage, asked: Any) -> web.Response:
        """A repeat must have `asked` for the same, though its JSON may be laid out differently."""
        request_hash = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
        message_id = await self._new_messages.post(client, message, key, request_hash)
        return self._answer(202, message_id, "queued" if message.final else "open")

    async def _get(self, request: web.Request) -> web.Response:
        message_id = request.match_info["id"]
        message = _if_own(self._client(request), await self._find(message_id))
        return self._answer(200, message_id, message.state, message.failure)

    async def _replace(self, request: web.Request) -> web.Response:
        message_id = request.match_info["id"]
        client = self._client(request)
        async with self._body(request, client, MAX_BODY_BYTES, MAX_VALUES) as body:
            change = validated(Replacement, body)
            message = _if_own(client, self._found.get(message_id) or await self._find(message_id))
            texts = OpenTexts(BotScope(self._host.services.database, message.bot))
            is_stored = await self._replacer.replace(texts, message.job, change)
        await self._host.services.signals.send(text_of(message.job))
        if is_stored and not change.final:
            return self._answer(202, message_id, "open")
        message = _if_own(client, await self._find(message_id))
        if message.state == "failed":
            raise ApiError(409, f"This message has failed: {redact_error(message.failure)}")
        if not is_stored:
            raise ApiError(409, "This message is not open. Post a new one, with `final: false` to keep it open.")
        return self._answer(202, message_id, message.state)

    def _answer(self, status: int, message_id: str, state: State, failure: str = "") -> web.Response:
        max_silence_s = self._host.services.settings.api.max_silence_s if state == "open" else None
        error = redact_error(failure or "The gateway's log has the cause.") if state == "failed" else None
        message = Message(id=message_id, state=state, error=error, max_silence_s=max_silence_s)
        return web.json_response(message.model_dump(exclude_none=True), status=status)

    def _client(self, request: web.Request, other_token: str = "") -> ApiClient:
        offered = (bearer_token(request) or other_token).strip().encode(errors="backslashreplace")
        for name, settings in self._host.services.settings.api.clients.items():
            if hmac.compare_digest(offered, settings.token.get_secret_value().encode()):
                return self._if_serving(ApiClient(name, settings))
        raise ApiError(401, "must be `Bearer` and a client's token", "Authorization", {"WWW-Authenticate": "Bearer"})

    def _signer(self, name: str) -> ApiClient:
        settings = self._host.services.settings.api.clients.get(name)
        if not settings or not settings.hook:
            raise _wrong_signature()
        return self._if_serving(ApiClient(name, settings))

    def _if_serving(self, client: ApiClient) -> ApiClient:
        if not self._host.serving:
            raise try_later(503, "The gateway is starting or stopping.", 1)
        return client

    async def _find(self, message_id: str) -> ApiMessage | None:
        message = await self._messages.find(message_id) if re.fullmatch("[0-9a-f]{32}", message_id) else None
        self._found.pop(message_id, None)
        if message and message.state == "open":
            remember(self._found, message_id, message, MAX_REMEMBERED)
        return message

    @asynccontextmanager
    async def _body(
        self, request: web.Request, client: ApiClient, max_bytes: int, max_values: int
    ) -> AsyncIterator[Any]:
        """Gives the parsed JSON, which holds its share of the memory until the block ends."""
        person = CLIENT_PREFIX + client.name
        async with self._bytes(request, person, max_bytes) as raw, self._parsed(raw, person, max_values) as body:
            yield body

    @asynccontextmanager
    async def _bytes(self, request: web.Request, person: str, max_bytes: int) -> AsyncIterator[bytearray]:
        too_large = ApiError(413, f"The body is larger than the limit of {max_bytes // 10**6} MB.")
        declared = request.content_length
        if declared and declared > max_bytes:
            raise too_large
        # A compressed body may unpack to any size.
        size = declared if declared is not None and "Content-Encoding" not in request.headers else max_bytes
        raw = bytearray()
        # A body that is small or has stalled takes no more than its connection's buffer, and so needs no share.
        is_whole = await _read_into(raw, request, UNCOUNTED_BYTES)
        async with self._host.services.memory.transfers.hold(0 if is_whole else size, person):
            try:
                if not await _read_into(raw, request, max_bytes):
                    raise too_large
                yield raw
            finally:
                # A refusal's traceback would keep it.
                raw.clear()

    @asynccontextmanager
    async def _parsed(self, raw: bytearray, person: str, max_values: int) -> AsyncIterator[Any]:
        memory, size = self._host.services.memory, parsed_size(raw, max_values)
        async with memory.files.hold(size, person), memory.parsing(size, person):
            body = parse_json(raw)
            raw.clear()
            yield body


def _wrong_signature() -> ApiError:
    why = "must be made with the token of the client that the address names"
    return ApiError(401, why, hooks.SIGNATURE, {"WWW-Authenticate": "Bearer"})


async def _read_into(raw: bytearray, request: web.Request, max_bytes: int) -> bool:
    """Stops once it has more than `max_bytes`, and gives whether the body ended before that."""
    try:
        while len(raw) <= max_bytes and (chunk := await request.content.readany()):
            raw += chunk
    except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise ApiError(400, "The body was cut off, or is not encoded as its headers say.") from None
    return len(raw) <= max_bytes


def _idempotency_key(request: web.Request) -> str:
    key = request.headers.get("Idempotency-Key", "")
    if not re.fullmatch(f"[ -~]{{0,{MAX_KEY_CHARS}}}", key):
        raise ApiError(400, f"must be at most {MAX_KEY_CHARS} printable ASCII characters", "Idempotency-Key")
    return key


def _if_own(client: ApiClient, message: ApiMessage | None) -> ApiMessage:
    if not message or message.client != client.name or not client.settings.may_use(message.channel, message.chat):
        raise ApiError(404, "is not that of a message of this client", "id")
    return message

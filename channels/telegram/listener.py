"""How Telegram's updates reach the bot: by polling or by webhook.

It polls by itself, because the SDK's updater acknowledges an update before it is stored.
"""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn

import structlog
from aiohttp import web
from telegram import BotCommand

from channels.base import Sink
from channels.errors import ChannelError, Misconfigured, Unavailable
from channels.state import State
from channels.telegram.errors import WebhookActive
from channels.telegram.inbound import UPDATE_KINDS
from channels.telegram.settings import TelegramSettings
from channels.telegram.setup import (
    FOREIGN_WEBHOOK,
    may_replace,
    webhook_fault,
    webhook_key,
)
from channels.telegram.transport import BotApi
from config.language import current_language, in_every_language, tr
from config.payloads import Json, parse

log = structlog.get_logger()

POLL_S = 10
WEBHOOK_CHECK_S = 15.0


class Listener:
    def __init__(
        self,
        name: str,
        api: BotApi,
        settings: TelegramSettings,
        state: State,
        take: Callable[[list[Json], Sink], Awaitable[None]],
    ) -> None:
        self._name = name
        self._api = api
        self._bot = api.bot
        self._settings = settings
        self._state = state
        self._take = take

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        # This comes first, so that a bot which another program serves keeps its command menu too.
        url = self._settings.webhook_url
        if url:
            await self._set_webhook(url)
        updates = [] if url else await self._first_updates()
        registering = asyncio.create_task(self._register(commands))
        try:
            await (self._watch_webhook(url, sink) if url else self._poll(updates, sink))
        finally:
            registering.cancel()

    async def _register(self, commands: Mapping[str, str]) -> None:
        """The menu without a language is for people whose own language has none."""
        default = current_language().code
        try:
            await self._set_menu({name: tr(description) for name, description in commands.items()})
            for code, words in (await asyncio.to_thread(in_every_language, commands.values())).items():
                # Telegram takes only two-letter codes.
                if code != default and len(code) == 2:
                    await self._set_menu({name: words[text] for name, text in commands.items()}, language_code=code)
        except ChannelError as error:
            log.warning("command menu not registered", channel=self._name, cause=str(error))

    async def _set_menu(self, commands: Mapping[str, str], language_code: str | None = None) -> None:
        menu = [BotCommand(name, description[:256]) for name, description in commands.items()]
        await self._api.call(self._bot.set_my_commands(menu, language_code=language_code))

    async def _first_updates(self) -> list[Json]:
        """The first poll does not wait, so that readiness is known at once."""
        try:
            return await self._updates(None, 0)
        except WebhookActive:
            await self._refuse_foreign_webhook()
            log.warning("removing the bot's webhook in order to poll", channel=self._name)
            await self._api.call(self._bot.delete_webhook())
            return await self._updates(None, 0)

    async def _poll(self, updates: list[Json], sink: Sink) -> NoReturn:
        while True:
            sink.alive()
            await self._take(updates, sink)
            # An offset is sent only until it is confirmed, as ids may start lower after a quiet week.
            updates = await self._updates(updates[-1]["update_id"] + 1 if updates else None, POLL_S)

    async def _updates(self, offset: int | None, wait_s: int) -> list[Json]:
        updates = await self._api.call(self._bot.get_updates(offset, timeout=wait_s, allowed_updates=UPDATE_KINDS))
        return [update.api_kwargs["content"] for update in updates]

    async def _refuse_foreign_webhook(self) -> None:
        info = await self._api.call(self._bot.get_webhook_info())
        if not await may_replace(info.url, self._settings, self._state):
            raise Misconfigured(FOREIGN_WEBHOOK)

    async def _set_webhook(self, url: str) -> None:
        await self._refuse_foreign_webhook()
        await self._state.write({webhook_key(url): "ours"})
        await self._api.call(
            self._bot.set_webhook(url, secret_token=_secret(self._settings), allowed_updates=UPDATE_KINDS)
        )

    async def _watch_webhook(self, url: str, sink: Sink) -> NoReturn:
        while True:
            info = await self._api.call(self._bot.get_webhook_info())
            if info.url != url:
                raise Unavailable("another program with this token changed or removed the webhook; stop it")
            if fault := webhook_fault(info):
                sink.disconnected(fault)
            else:
                sink.alive()
            await asyncio.sleep(WEBHOOK_CHECK_S)


async def posted_update(request: web.Request, settings: TelegramSettings) -> Json:
    """Raises the answer for a request that is not Telegram's."""
    if not settings.webhook_url:
        raise web.HTTPNotFound
    given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
    if not hmac.compare_digest(given.encode(errors="replace"), _secret(settings).encode()):
        raise web.HTTPForbidden
    try:
        update = parse(await request.read())
    except ValueError:
        update = None
    if not isinstance(update, dict):
        raise web.HTTPBadRequest(text="expected an update, as a JSON object")
    return update


def _secret(settings: TelegramSettings) -> str:
    if settings.webhook_secret:
        return settings.webhook_secret.get_secret_value()
    return hmac.new(settings.token.get_secret_value().encode(), b"webhook", hashlib.sha256).hexdigest()

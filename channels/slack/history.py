"""Reads what was said before a question, and what was said while the gateway was away."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from channels.errors import Gone, Misconfigured
from channels.inbound import Earlier, Inbound, Route
from channels.slack.api import PAGE_SIZE, WebApi
from channels.slack.errors import missing_scope
from channels.slack.inbound import EventMapper, is_system
from channels.slack.settings import SlackSettings
from config.payloads import Json

SHARED_CHAT_SCOPES = {"channels:history", "groups:history", "mpim:history"}


class ChatHistory:
    def __init__(self, api: WebApi, mapper: EventMapper, settings: Callable[[], SlackSettings]) -> None:
        self._api = api
        self._mapper = mapper
        self._settings = settings
        self._searched_chats: set[str] = set()

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        """Keeps the thread's first message however long the thread is, and whoever wrote it: it is the subject."""
        route = message.route
        if not limit or route.thread in ("", route.reply_to):
            return []
        thread = await self._api.messages(
            "conversations.replies", channel=route.chat, ts=route.thread, latest=route.reply_to or None
        )
        first = [one for one in thread if one["ts"] == route.thread and not is_system(one)]
        replies = [one for one in thread if one["ts"] not in (route.thread, route.reply_to) and self._is_context(one)]
        surplus = max(0, len(first) + len(replies) - limit)
        return await self._mapper.earlier(first + replies[surplus:])

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        route, scopes = message.route, self._api.scopes
        if not limit:
            return []
        if scopes is not None and not scopes & SHARED_CHAT_SCOPES:
            raise Misconfigured(missing_scope("channels:history"))
        # Twice as many are read, because the bot's own messages and Slack's notices are left out.
        page = await self._api.read(
            "conversations.history", channel=route.chat, latest=route.reply_to or None, limit=min(2 * limit, PAGE_SIZE)
        )
        newest_first = list(filter(self._is_context, page["messages"]))[:limit]
        return await self._mapper.earlier(newest_first[::-1])

    def _is_context(self, message: Json) -> bool:
        """Other bots count, because people often ask about an alert."""
        return message.get("user") != self._mapper.me.user and not is_system(message)

    def begin_catching_up(self) -> None:
        self._searched_chats.clear()

    async def missed(self, route: Route, cursor: str, not_before: float) -> list[Inbound]:
        since = max(float(cursor or 0), not_before)
        found: list[Inbound] = []
        if route.thread:
            with suppress(Gone):
                found += await self._since(since, "conversations.replies", route.chat, ts=route.thread)
        questions_open_threads = not route.private or self._settings().direct_message_threads
        if route.private and not route.thread:
            found += await self._since(since, "conversations.history", route.chat)
        elif questions_open_threads and route.chat not in self._searched_chats:
            # One search serves all of a chat's threads. Any thread's cursor will do, because the bot was
            # still hearing the whole chat at that time.
            always = self._settings().respond_at(route.place) == "always"
            top_level = await self._since(since, "conversations.history", route.chat)
            found += [message for message in top_level if always or message.addressed]
            self._searched_chats.add(route.chat)
        return sorted({message.key: message for message in found}.values(), key=lambda message: message.sent_at)

    async def _since(self, since: float, method: str, chat: str, ts: str | None = None) -> list[Inbound]:
        events = await self._api.messages(method, channel=chat, ts=ts, oldest=f"{since:.6f}")
        messages = [await self._mapper.message(chat, event) for event in events if float(event["ts"]) > since]
        return [replace(message, sent_at=float(message.cursor)) for message in messages if message]

"""The Telegram channel."""

import asyncio
import contextlib
import html
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

import structlog
from aiohttp import web
from telegram import Bot, ReplyParameters

from channels.abilities import OwnMessage, Reading
from channels.base import Channel, Content, Limit, Op, Sink
from channels.caching import remember
from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    Refused,
    TooLong,
    Unavailable,
    Unchanged,
)
from channels.files import File
from channels.inbound import Attachment, Event, Route, Sender
from channels.markup.dialect import Dialect
from channels.telegram import fingerprint
from channels.telegram.dialect import DIALECT
from channels.telegram.errors import DraftsNotOffered, Migrated, NoInlineKeyboard
from channels.telegram.inbound import DIRECT_TOPIC, Wordings, reactions_in, to_event
from channels.telegram.listener import Listener, posted_update
from channels.telegram.outbound import draft_args, file_args, file_kind, message_args, text_args
from channels.telegram.rich_dialect import RICH_DIALECT
from channels.telegram.settings import TelegramSettings
from channels.telegram.setup import (
    may_replace,
    privacy_finding,
    standing_finding,
    webhook_finding,
)
from channels.telegram.transport import BotApi, read_local_file
from channels.telegram.vocabulary import Identity
from config.finding import Finding
from config.payloads import MALFORMED, Json

log = structlog.get_logger()

CLICK_ANSWER_TIMEOUT_S = 2.0
GET_FILE_TIMEOUT_S = 60.0
"""A Bot API server answers `getFile` only when it has fetched the whole file from Telegram."""
DRAFT_LASTS_S = 20.0
"""Telegram drops a native draft 30 s after its last update."""
SUPERGROUPS_BELOW = -(10**12)
MAX_SEQUENCES = 10_000
OVERALL = Limit("bot", 30, 1)


class TelegramChannel(Channel[TelegramSettings]):
    dialect = DIALECT
    supports_buttons = True
    silence_limit_s = 45.0
    splits_messages = True
    moving_chats = True

    def __init__(self, name: str, settings: TelegramSettings) -> None:
        super().__init__(name, settings)
        self._opened: tuple[BotApi, Identity] | None = None
        self._drafts_offered = True
        self._supergroups: dict[str, str] = {}
        """The new id of each group that has become a supergroup."""
        self._wordings = Wordings()
        self._newest: dict[int, int] = {}
        """The highest message id seen, by sequence."""

    @property
    def rich_dialect(self) -> Dialect | None:
        return RICH_DIALECT if self.settings.rich_messages else None

    async def open(self) -> str:
        await self.close()
        async with contextlib.AsyncExitStack() as on_failure:
            api = BotApi(
                self.settings.api_base_url,
                self.settings.token.get_secret_value(),
                self.call_timeout_s,
                self.settings.proxy,
            )
            on_failure.push_async_callback(api.close)
            me = await api.call(api.bot.get_me())
            self.clock_ahead_s = api.clock_ahead_s()
            self._opened = api, Identity(me.id, me.username or "")
            on_failure.pop_all()
        return str(me.id)

    async def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened[0].close()

    @property
    def _api(self) -> BotApi:
        if not self._opened:
            raise Unavailable("not connected to Telegram")
        return self._opened[0]

    @property
    def _bot(self) -> Bot:
        return self._api.bot

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        await Listener(self.name, self._api, self.settings, self.state, self._take).listen(sink, commands)

    async def webhook(self, request: web.Request, sink: Sink) -> web.StreamResponse:
        update = await posted_update(request, self.settings)
        if not self._opened:
            raise web.HTTPServiceUnavailable
        sink.alive()
        await self._take([update], sink)
        return web.Response()

    async def _take(self, updates: list[Json], sink: Sink) -> None:
        if not self._opened:
            raise Unavailable("not connected to Telegram")
        messages: list[Event] = []
        clicks = []
        for update in updates:
            try:
                if click := update.get("callback_query"):
                    clicks.append(str(click["id"]))
                if new := update.get("message"):
                    self._note_id(new["chat"]["id"], new["message_id"])
                message = to_event(update, self._opened[1])
                if message and self._wordings.is_news(message):
                    messages.append(message)
                messages += reactions_in(update)
            except MALFORMED as error:
                number = update.get("update_id") if isinstance(update, dict) else None
                log.warning("unreadable update skipped", channel=self.name, update=number, cause=type(error).__name__)
        if messages:
            await sink.receive(*messages)
        await asyncio.gather(*map(self._answer_click, clicks))

    async def _answer_click(self, click_id: str) -> None:
        # It only ends the button's spinner, and is refused for a click made while the gateway was away.
        with contextlib.suppress(ChannelError):
            await self._api.call(self._bot.answer_callback_query(click_id, read_timeout=CLICK_ANSWER_TIMEOUT_S))

    def route_to(self, chat: str, thread: str) -> Route:
        # Telegram refuses the General topic's number, and its messages come with no topic.
        thread = "" if chat.startswith("-") and thread == self.settings.main_thread else thread
        return Route(chat, thread, private=not chat.startswith("-"), private_thread=thread.startswith(DIRECT_TOPIC))

    async def private_chat(self, user: str) -> Route:
        return self.route_to(user, "")

    async def has_member(self, route: Route, user: str) -> bool | None:
        if route.private:
            return route.chat == user
        if route.private_thread or not user.isdecimal():
            # Neither those who write to a broadcast channel nor anonymous admins are listed as members.
            return None
        member = await self._api.call(self._bot.get_chat_member(int(route.chat), int(user)))
        return member.status in ("creator", "administrator", "member") or bool(getattr(member, "is_member", False))

    def mention(self, person: Sender) -> str:
        return f'<a href="tg://user?id={html.escape(person.id)}">{html.escape(person.name or person.id)}</a>'

    def limits(self, op: Op, route: Route) -> Sequence[Limit]:
        scope = _scope(route)
        if op in ("typing", "draft"):
            actions = Limit(scope, 20, 5, "action"), Limit(scope, 40, 30, "action", burst=20)
            return actions if op == "typing" else (*actions, OVERALL)
        writes = Limit(scope, 5, 5), OVERALL
        return writes if route.private else (*writes, Limit(scope, 20, 60))

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        with _blaming_rich_markup(content):
            return await self._post(
                self._send_rich if content.rich else self._bot.send_message, route, message_args(content)
            )

    async def _send_rich(self, **args: Any) -> Any:
        return await self._api.by_name("sendRichMessage", args)

    def newest_id(self, route: Route) -> int:
        return self._newest.get(_sequence(int(route.chat)), 0)

    def _note_id(self, chat: int, message_id: int) -> None:
        remember(self._newest, _sequence(chat), max(message_id, self._newest.get(_sequence(chat), 0)), MAX_SEQUENCES)

    def fingerprint(self, sent: Content | File) -> str:
        return fingerprint.of_file(sent) if isinstance(sent, File) else fingerprint.of_content(sent)

    async def check_own(self, route: Route, message_id: str) -> OwnMessage | None:
        """No edit may carry this markup. The server says so only once it has found the message to be the bot's."""
        args = _message_at(route, message_id) | {"reply_markup": {"remove_keyboard": True}}
        try:
            message = await self._write(self._api.by_name("editMessageReplyMarkup", args), route, changes_message=True)
        except (NoInlineKeyboard, Unchanged):
            return None
        return _own_message(message)

    async def reply_to(self, route: Route, message_id: str, content: Content) -> Reading:
        reply = {"reply_parameters": {"message_id": int(message_id)}, "disable_notification": True}
        args: Json = self._destination(route) | text_args(content) | reply
        sent = await self._write(self._api.by_name("sendMessage", args), route, changes_message=True)
        self._note_id(args["chat_id"], sent["message_id"])
        # For a message in another topic, this field holds the opening of the reply's own.
        shown = sent.get("reply_to_message", {})
        is_it = shown.get("message_id") == int(message_id)
        return Reading(str(sent["message_id"]), _own_message(shown) if is_it else None)

    async def send_file(self, route: Route, file: File, nonce: str) -> str:
        if not file.content:
            raise Forbidden("Telegram takes no empty files")
        kind, limit = file_kind(file), {"read_timeout": self.upload_timeout_s}
        if kind != "document":
            # Telegram refuses very long or narrow photos, and a chat may forbid photos or voice notes alone.
            with contextlib.suppress(Forbidden, Refused, TooLong):
                return await self._post(getattr(self._bot, f"send_{kind}"), route, file_args(file, kind) | limit)
        return await self._post(self._bot.send_document, route, file_args(file, "document") | limit)

    async def _post(self, send: Callable[..., Awaitable[Any]], route: Route, body: Json) -> str:
        """Makes a new message and gives its id."""
        args = self._destination(route) | body
        moved = route.chat in self._supergroups
        if route.reply_to and not route.private and not moved:
            args["reply_parameters"] = ReplyParameters(int(route.reply_to), allow_sending_without_reply=True)
        sent = await self._write(send(**args), route)
        self._note_id(args["chat_id"], sent["message_id"])
        # A supergroup numbers its messages afresh, so there the id also says which chat it belongs to.
        return f"{args['chat_id']}:{sent['message_id']}" if moved else str(sent["message_id"])

    async def edit(self, route: Route, message_id: str, content: Content) -> None:
        is_draft = content.buttons and not content.rich
        args = _message_at(route, message_id) | (draft_args(content) if is_draft else message_args(content))
        by_name = is_draft or content.rich
        call = self._api.by_name("editMessageText", args) if by_name else self._bot.edit_message_text(**args)
        with _blaming_rich_markup(content):
            await self._write(call, route, changes_message=True)

    async def delete(self, route: Route, message_id: str) -> None:
        await self._write(self._bot.delete_message(**_message_at(route, message_id)), route, changes_message=True)

    async def typing(self, route: Route, status: str) -> None:
        if route.thread.startswith(DIRECT_TOPIC):
            return  # Telegram has no typing indicator in a channel's direct messages.
        await self._write(self._bot.send_chat_action(**self._destination(route), action="typing"), route)

    def draft_lasts_s(self, route: Route) -> float:
        return DRAFT_LASTS_S if self.settings.native_drafts and route.private and self._drafts_offered else 0

    async def draft(self, route: Route, draft_id: int, content: Content) -> None:
        args = self._destination(route) | text_args(content) | {"draft_id": draft_id, "can_stop": True}
        try:
            await self._write(self._api.by_name("sendMessageDraft", args), route)
        except DraftsNotOffered:
            self._drafts_offered = False
            raise

    def _destination(self, route: Route) -> Json:
        destination = {"chat_id": int(self._supergroups.get(route.chat, route.chat))}
        if route.thread.startswith(DIRECT_TOPIC):
            destination["direct_messages_topic_id"] = int(route.thread.removeprefix(DIRECT_TOPIC))
        elif route.thread:
            destination["message_thread_id"] = int(route.thread)
        return destination

    async def _write(self, call: Awaitable[Any], route: Route, *, changes_message: bool = False) -> Any:
        try:
            return await self._api.call(call, _scope(route))
        except Migrated as migrated:
            log.warning("a group became a supergroup", channel=self.name, old_id=route.chat, new_id=migrated.chat)
            self._supergroups[route.chat] = migrated.chat
            if changes_message:
                raise Gone(str(migrated)) from None
            raise

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if attachment.size > max_bytes:
            raise TooLong(f"the file is larger than {max_bytes} bytes")
        file = await self._api.call(self._bot.get_file(attachment.ref, read_timeout=GET_FILE_TIMEOUT_S))
        if not file.file_path:
            raise Gone("Telegram no longer has the file")
        path, directory = self._api.local_path(file), self.settings.local_files_dir
        is_local = path.startswith("/")
        if is_local and directory:
            return await asyncio.to_thread(read_local_file, path, directory, max_bytes)
        try:
            # Even a local server's files may be offered, by a web server in front of it.
            return await self._api.fetch(path, max_bytes)
        except Gone:
            if is_local:
                raise Misconfigured("the Bot API server runs with --local, so `local_files_dir` must be set") from None
            raise

    async def diagnose(self) -> list[Finding]:
        me, info = await self._api.call(self._bot.get_me()), await self._api.call(self._bot.get_webhook_info())
        replaceable = await may_replace(info.url, self.settings, self.state)
        webhook = webhook_finding(info, self.settings.webhook_url or "", replaceable=replaceable)
        groups = [chat for chat in self.settings.allow_chats if chat.startswith("-")]
        return [privacy_finding(me), webhook, *[await self._standing_in(chat, me.id) for chat in groups]]

    async def _standing_in(self, chat: str, bot: int) -> Finding:
        try:
            member = await self._api.call(self._bot.get_chat_member(int(chat), bot))
        except ChannelError as error:
            return Finding("warning", f"the group {chat} of `allow_chats` cannot be read: {error}")
        return standing_finding(chat, member.status)


@contextlib.contextmanager
def _blaming_rich_markup(content: Content) -> Iterator[None]:
    """Whatever reason Telegram gives for refusing a rich message, an ordinary one may still pass."""
    try:
        yield
    except (Forbidden, Refused, TooLong) as error:
        if content.rich:
            raise BadMarkup(str(error)) from None
        raise


def _own_message(message: Json) -> OwnMessage:
    return OwnMessage(message["date"], fingerprint.of_message(message))


def _sequence(chat: int) -> int:
    """A supergroup numbers its own messages. The bot's private chats and basic groups share one sequence."""
    return chat if chat < SUPERGROUPS_BELOW else 0


def _scope(route: Route) -> str:
    return f"chat:{route.chat}"


def _message_at(route: Route, message_id: str) -> Json:
    chat, _, number = message_id.rpartition(":")
    return {"chat_id": int(chat or route.chat), "message_id": int(number)}

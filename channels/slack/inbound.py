"""Slack's events, clicks and slash commands, as `Inbound` messages."""

import asyncio
import re
from collections.abc import Callable, Mapping

from channels.inbound import Attachment, Earlier, Inbound, Route, Sender
from channels.slack.api import Json
from channels.slack.people import Identity, People
from channels.slack.settings import SlackSettings

SPOKEN = (None, "file_share", "thread_broadcast", "me_message")
"""The subtypes that somebody wrote. The rest are edits, joins and the like."""
MAX_NAMED = 10
"""How many of the people mentioned in one message are looked up."""
MENTION = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")
REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def readable(text: str, names: Mapping[str, str]) -> str:
    """Slack's links, mentions and escapes, as the writer saw them."""

    def spelled(match: re.Match[str]) -> str:
        target, label = match[1], match[2]
        if target[0] in "@#":
            return target[0] + (names.get(target[1:]) or label or target[1:])
        if target in ("!here", "!channel", "!everyone"):
            return f"@{target[1:]}"
        if target[0] == "!":
            return label or f"@{target[1:]}"
        if label and label not in (target, target.partition(":")[2].removeprefix("//")):
            return f"[{label}]({target})"
        return label or target

    return REFERENCE.sub(spelled, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def chat_of(payload: Json) -> str:
    """The chat of an event, a click or a slash command."""
    chat = payload.get("event", payload).get("channel") or payload.get("channel_id", "")
    return str(chat.get("id", "") if isinstance(chat, dict) else chat)


class Reader:
    def __init__(self, me: Identity, people: People, settings: Callable[[], SlackSettings]) -> None:
        self._me, self._people, self._settings = me, people, settings
        self._my_mention = re.compile(rf"<@{me.user}(?:\|[^<>]*)?>[:,]? ?")

    async def payload(self, payload: Json) -> Inbound | None:
        """Reads what either transport delivered. None when nobody spoke."""
        chat, event = chat_of(payload), payload.get("event", {})
        if event.get("type") in ("message", "app_mention"):
            return await self.message(chat, event)
        if event.get("type") == "agent_session_stopped":
            route = self._route(chat, event.get("thread_ts", ""), event["user"], event.get("team"))
            return await self._command(f"stop:{event['event_ts']}", route, event["user"], "/stop", clicked=True)
        if payload.get("type") == "block_actions" and "value" in (action := payload["actions"][0]):
            user, message = payload["user"], payload["message"]
            route = self._route(chat, _thread(message), user["id"], user.get("team_id"))
            return await self._command(f"click:{action['action_ts']}", route, user["id"], action["value"], clicked=True)
        if "command" in payload:
            text = "/" + (readable(payload.get("text", ""), {}).strip().lstrip("/!") or "help")
            route = self._route(chat, "", payload["user_id"], payload.get("team_id"))
            return await self._command(f"command:{payload['trigger_id']}", route, payload["user_id"], text)
        return None

    async def message(self, chat: str, event: Json) -> Inbound | None:
        """Reads only the fields that `message`, `app_mention` and history share, so that all three agree."""
        user, ts, text = event.get("user"), event["ts"], event.get("text") or ""
        is_bot = user in (self._me.user, "USLACKBOT") or event.get("bot_id")
        if not user or is_bot or event.get("subtype") not in SPOKEN:
            return None
        private = chat.startswith("D")
        thread = _thread(event) or ("" if private else ts)
        route = self._route(chat, thread, user, event.get("user_team") or event.get("team"), ts)
        addressed = private or bool(self._my_mention.search(text)) or event.get("parent_user_id") == self._me.user
        text = self._my_mention.sub("", text).strip()
        # Talk that the gateway will drop is not worth a look-up. A typed command may count without a mention.
        heard = addressed or text.startswith(("/", "!")) or self.respond(chat) != "mention"
        return Inbound(
            key=f"{chat}:{ts}",
            route=route,
            sender=await self._sender(user, route) if heard else self._stranger(user),
            text=await self._named(text) if heard else readable(text, {}),
            sent_at=0,
            addressed=addressed,
            quoted=_quoted(event),
            attachments=tuple(map(_attachment, event.get("files", ()))),
            cursor=ts,
        )

    def is_context(self, message: Json) -> bool:
        """Other bots count: a thread often hangs from an alert."""
        return message.get("user") != self._me.user and message.get("subtype") in (*SPOKEN, "bot_message")

    async def earlier(self, messages: list[Json]) -> list[Earlier]:
        names = await self._names({message["user"] for message in messages if "user" in message})
        found = []
        for message in messages:
            user = message.get("user", "")
            parts = [
                await self._named(message.get("text") or ""),
                *map(_card_text, message.get("attachments", ())),
                *(f"[file: {_attachment(file).name}]" for file in message.get("files", ())),
            ]
            author = names.get(user) or message.get("username") or user
            found.append(Earlier(message["ts"], author, "\n".join(filter(None, parts))))
        return found

    def respond(self, chat: str) -> str:
        settings = self._settings()
        return (chat in settings.chats and settings.chats[chat].respond) or settings.respond

    async def _command(self, key: str, route: Route, user: str, text: str, clicked: bool = False) -> Inbound:
        return Inbound(f"{route.chat}:{user}:{key}", route, await self._sender(user, route), text, 0, clicked=clicked)

    def _route(self, chat: str, thread: str, user: str, team: str | None, reply_to: str = "") -> Route:
        recipient = {"recipient_user_id": user, "recipient_team_id": team or self._me.team}
        return Route(chat, thread, chat.startswith("D"), reply_to, recipient)

    async def _sender(self, user: str, route: Route) -> Sender:
        """A direct message needs no name, so it waits for a look-up only where access depends on one."""
        settings = self._settings()
        by_id = user in settings.allow_from or "*" in settings.allow_from
        by_standing = not by_id and (settings.allow_workspaces or route.chat in settings.allow_chats)
        if route.private and not by_standing:
            return self._stranger(user)
        return await self._people.find(user) or self._stranger(user)

    def _stranger(self, user: str) -> Sender:
        """Somebody who was not looked up gets a standing that the settings do not admit, if there is one."""
        groups = (f"workspace:{self._me.team}",)
        return Sender(user, "", groups, "guest" if self._settings().allow_external else "external")

    async def _named(self, text: str) -> str:
        return readable(text, await self._names(set(MENTION.findall(text)[:MAX_NAMED])))

    async def _names(self, users: set[str]) -> dict[str, str]:
        return {sender.id: sender.name for sender in await asyncio.gather(*map(self._people.find, users)) if sender}


def _thread(message: Json) -> str:
    """The thread that a message is inside. Its first message names it too, once there are replies."""
    return "" if message.get("thread_ts") in (None, message["ts"]) else str(message["thread_ts"])


def _quoted(event: Json) -> Earlier | None:
    """A message that was forwarded or linked."""
    card = next((card for card in event.get("attachments", ()) if card.get("is_msg_unfurl")), None)
    return Earlier(card.get("ts", ""), card.get("author_name", ""), _card_text(card)) if card else None


def _card_text(card: Json) -> str:
    return readable(card.get("text") or card.get("fallback", ""), {})


def _attachment(file: Json) -> Attachment:
    url = file.get("url_private_download") or file.get("url_private", "")
    media_type = file.get("mimetype", "") if url and not file.get("is_external") else ""
    return Attachment(file.get("name") or "file", media_type, file.get("size", 0), url)

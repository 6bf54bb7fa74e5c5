"""Maps Slack's events, clicks and slash commands to `Inbound` messages."""

import asyncio
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from channels.errors import ChannelError, Unavailable
from channels.inbound import (
    UNKNOWN_KIND,
    Click,
    Deletion,
    Earlier,
    Edit,
    Event,
    Inbound,
    Reaction,
    Route,
    Sender,
    Thumb,
)
from channels.slack.files import Files, attachments_of
from channels.slack.labels import Labels
from channels.slack.people import Identity, People
from channels.slack.settings import SlackSettings
from channels.slack.text import (
    MENTION,
    body_of,
    forwarded_message,
    is_forward,
    labelled_card,
    readable,
    shows_others_words,
    whole_text,
)
from channels.slack.user_groups import UserGroups
from config.payloads import Json
from config.people import UNKNOWN_ROLES

COMMAND_WITH_MENTION = re.compile(r"[/!]\w+\s+<@(\w+)(?:\|[^<>]*)?>")
SYSTEM_USERS = ("USLACKBOT", "USLACK")
SYSTEM_SUBTYPE = re.compile(
    r"(app_conversation|channel|group|huddle|joiner|reminder|sh_room|tabbed_canvas)_.*"
    r"|message_(changed|deleted|replied)|(un)?pinned_item|bot_(add|remove|enable|disable)|(document|file)_mention"
    r"|assistant_app_thread|ekm_access_denied|slackbot_response|tombstone"
)
"""Slack's own notices, such as a join. A subtype that is not known here is taken for something that a person wrote."""
THUMBS: dict[str, Thumb] = {"+1": "up", "thumbsup": "up", "-1": "down", "thumbsdown": "down"}
MAX_NAMED = 10
"""How many of the people mentioned in a message, or in a history, are looked up."""


def chat_of(payload: Json) -> str:
    """The chat of an event, a click or a slash command."""
    event = payload.get("event", payload)
    chat = event.get("item", event).get("channel") or payload.get("channel_id", "")
    return str(chat.get("id", "") if isinstance(chat, dict) else chat)


def is_system(message: Json) -> bool:
    return bool(message.get("hidden") or SYSTEM_SUBTYPE.fullmatch(message.get("subtype") or ""))


class EventMapper:
    def __init__(
        self,
        me: Identity,
        people: People,
        groups: UserGroups,
        labels: Labels,
        files: Files,
        settings: Callable[[], SlackSettings],
    ) -> None:
        self.me = me
        self._people = people
        self._groups = groups
        self._labels = labels
        self._files = files
        self._settings = settings
        self._my_mention = re.compile(rf"<@{me.user}(?:\|[^<>]*)?>[:,]? ?")

    async def payload(self, payload: Json) -> Event | None:
        """Maps what either transport delivered. Gives None if no person said or did anything."""
        chat, event = chat_of(payload), payload.get("event", {})
        if event.get("subtype") == "message_deleted":
            return Deletion(chat, (str(event["deleted_ts"]),))
        if event.get("subtype") == "message_changed":
            return await self._change(chat, event.get("message", {}), event.get("previous_message", {}))
        if event.get("type") == "app_mention" and "edited" in event:
            return await self._edit(chat, event)
        if event.get("type") in ("message", "app_mention"):
            return await self.message(chat, event)
        if event.get("type") in ("reaction_added", "reaction_removed"):
            return await self._reaction(chat, event)
        if event.get("type") == "agent_session_stopped":
            route = self._route(chat, event.get("thread_ts", ""), event["user"], event.get("team"))
            return await self._click(f"stop:{event['event_ts']}", route, event["user"], "/stop")
        if payload.get("type") == "block_actions" and "value" in (action := payload["actions"][0]):
            user, message = payload["user"], payload.get("message", {})
            route = self._route(chat, _thread(message), user["id"], user.get("team_id"))
            return await self._click(f"click:{action['action_ts']}", route, user["id"], action["value"])
        if "command" in payload:
            text = "/" + (readable(payload.get("text", ""), {}).strip().lstrip("/!") or "help")
            route = Route(chat, private=is_direct(chat), extra={"response_url": payload.get("response_url", "")})
            sender = await self._sender(payload["user_id"], route, needs_name=False)
            return Inbound(f"{chat}:{sender.id}:command:{payload['trigger_id']}", route, sender, text, 0)
        return None

    async def message(self, chat: str, event: Json) -> Inbound | None:
        """Reads only the fields that `message`, `app_mention` and history share, so that all three agree."""
        user, ts = event.get("user"), event["ts"]
        if not user or user in (self.me.user, *SYSTEM_USERS) or event.get("bot_id") or is_system(event):
            return None
        private = is_direct(chat)
        opens_thread = not private or self._settings().direct_message_threads
        thread = _thread(event) or (ts if opens_thread else "")
        route = self._route(chat, thread, user, event.get("user_team") or event.get("team"), ts)

        body, cards = body_of(event), event.get("attachments") or []
        addressed = self._addresses_me(chat, event)
        quotes = _quotes_in(cards)
        own_cards = [card for card in cards if not is_forward(card)]
        parts = [self._my_mention.sub("", body).strip(), *map(labelled_card, own_cards)]
        text = "\n\n".join(filter(None, parts))
        files = [file for card in own_cards for file in card.get("files") or ()]
        files = [*(event.get("files") or ()), *files]

        # Talk that the gateway will drop is not worth a look-up. A typed command may count without a mention.
        if addressed or text.startswith(("/", "!")) or self._settings().respond_at(route.place) != "mention":
            sender, names, files = await asyncio.gather(
                self._sender(user, route), self._names(text, quotes), self._files.described(files)
            )
        else:
            sender, names = self._stranger(user), self._remembered_names(_people_in(text, quotes))
        command = COMMAND_WITH_MENTION.fullmatch(text)
        text = readable(text, names)
        attachments = tuple(attachments_of(files))
        if not (body or text or attachments or quotes):
            attachments = (UNKNOWN_KIND,)
        return Inbound(
            key=f"{chat}:{ts}",
            route=route,
            sender=sender,
            text=text,
            sent_at=0,
            addressed=addressed,
            quoted=await self._with_standing(_earlier(quotes[0], names)) if quotes else None,
            attachments=attachments,
            cursor=ts,
            foreign=any(map(shows_others_words, own_cards)),
            mentioned=command[1] if command else "",
        )

    async def earlier(self, messages: list[Json]) -> list[Earlier]:
        names = await self._names("", messages)
        return [await self._with_standing(_earlier(message, names)) for message in messages]

    async def _with_standing(self, earlier: Earlier) -> Earlier:
        """Its author is looked up only where access depends on that."""
        settings, user = self._settings(), earlier.author_id
        if (
            earlier.foreign
            or not user
            or not (settings.allow_workspaces or settings.allow_chats or settings.platform_roles)
        ):
            return earlier
        author = await self._people.find(user) or self._stranger(user)
        return replace(earlier, groups=(*author.groups, *await self._groups_of(user)), standing=author.standing)

    async def _change(self, chat: str, after: Json, before: Json) -> Event | None:
        if after.get("subtype") == "tombstone":
            # A deleted message that has replies leaves this in its place.
            return Deletion(chat, (str(after["ts"]),))
        # Slack also reports a link's preview or a new reply as a change.
        if "edited" not in after or _typed(after) == _typed(before):
            return None
        return await self._edit(chat, after)

    async def _reaction(self, chat: str, event: Json) -> Reaction | None:
        # A skin tone follows the name, as in `+1::skin-tone-2`.
        value, ts = THUMBS.get(event["reaction"].partition("::")[0]), event["item"].get("ts")
        if not (value and ts) or event.get("item_user", self.me.user) != self.me.user:
            return None
        route = Route(chat, private=is_direct(chat), reply_to=ts)
        sender = await self._sender(event["user"], route, needs_name=False)
        return Reaction(route, sender, value, event["type"] == "reaction_removed", f"{ts}/{event['reaction']}")

    def _addresses_me(self, chat: str, message: Json) -> bool:
        mentions_me = bool(self._my_mention.search(body_of(message)))
        return is_direct(chat) or mentions_me or message.get("parent_user_id") == self.me.user

    async def _edit(self, chat: str, event: Json) -> Edit | None:
        message = await self.message(chat, event)
        if message is None:
            return None
        # An edit's time has whole seconds only, so the words tell two quick edits apart.
        version = f"{event['edited']['ts']}:{zlib.crc32(body_of(event).encode())}"
        return Edit(f"{message.key}:{version}", message)

    async def _click(self, key: str, route: Route, user: str, command: str) -> Click:
        return Click(f"{route.chat}:{user}:{key}", route, await self._sender(user, route, needs_name=False), command)

    def _route(self, chat: str, thread: str, user: str, team: str | None, reply_to: str = "") -> Route:
        recipient = {"recipient_user_id": user, "recipient_team_id": team or self.me.team}
        return Route(chat, thread, is_direct(chat), reply_to, recipient)

    async def expect(self, user: str) -> None:
        """Looks up somebody who is about to write, so that their present name and language are known by then."""
        await self._people.find(user)

    async def with_workspaces(self, sender: Sender) -> Sender:
        """Somebody who wrote a while ago, as they stand now. Raises `Unavailable` if Slack does not say."""
        settings = self._settings()
        if not settings.allow_workspaces or sender.id in settings.allow_from:
            return sender
        if not (present := await self._people.find(sender.id)):
            raise Unavailable("Slack does not say which workspace they belong to")
        return replace(sender, groups=present.groups, standing=present.standing)

    async def _sender(self, user: str, route: Route, *, needs_name: bool = True) -> Sender:
        sender, groups = await asyncio.gather(self._person(user, route, needs_name), self._groups_of(user))
        return replace(sender, groups=(*sender.groups, *groups))

    async def _groups_of(self, user: str) -> tuple[str, ...]:
        with suppress(ChannelError):
            return await self._groups.of(user)
        return (UNKNOWN_ROLES,)

    async def _person(self, user: str, route: Route, needs_name: bool) -> Sender:
        """Unless access depends on a look-up, only a person's first direct message waits for one."""
        settings = self._settings()
        by_id = user in settings.allow_from or "*" in settings.allow_from
        by_standing = not by_id and (settings.allow_workspaces or route.chat in settings.allow_chats)
        if route.private and not by_standing:
            if needs_name:
                await self._people.name(user)
            return self._stranger(user)
        return await self._people.find(user) or self._stranger(user)

    def _stranger(self, user: str) -> Sender:
        """Somebody whose standing was not looked up gets one that the settings do not admit, if there is one."""
        groups = (f"workspace:{self.me.team}",)
        known = replace(self._people.remembered(user), groups=groups)
        return replace(known, standing="guest" if self._settings().allow_external else "external")

    async def _names(self, text: str, messages: list[Json]) -> dict[str, str]:
        """By id, the names of the people, channels and user groups in the text and in the messages."""
        people = _people_in(text, messages)
        authors = {message["user"] for message in messages if message.get("user")}
        unknown = [user for user in people if user not in authors and not self._people.remembered(user).name]
        labels, _ = await asyncio.gather(
            self._labels.of("\n".join([text, *map(whole_text, messages)])),
            asyncio.gather(*map(self._people.name, [*authors, *unknown[:MAX_NAMED]])),
        )
        return labels | self._remembered_names(people)

    def _remembered_names(self, users: list[str]) -> dict[str, str]:
        return {user: self._people.remembered(user).name for user in users}


def is_direct(chat: str) -> bool:
    return chat.startswith("D")


def _thread(message: Json) -> str:
    """The thread that a message is inside. Its first message names it too, once there are replies."""
    thread = message.get("thread_ts") or ""
    return "" if thread == message.get("ts") else str(thread)


def _typed(message: Json) -> list[str]:
    """What the sender wrote or pasted, without the previews that Slack adds to links."""
    cards = message.get("attachments") or ()
    return [body_of(message), *(labelled_card(card) for card in cards if "from_url" not in card)]


def _quotes_in(cards: list[Json]) -> list[Json]:
    """At most one message, which holds every forward, so that none of them counts as the sender's own words."""
    if not (forwards := list(filter(is_forward, cards))):
        return []
    first = forwarded_message(forwards[0])
    return [first | {"attachments": [*first["attachments"], *forwards[1:]]}]


def _people_in(text: str, messages: list[Json]) -> list[str]:
    """Whoever is mentioned or wrote one of the messages. The text comes first, and then the newest message."""
    users = MENTION.findall(text)
    for message in reversed(messages):
        users += [message.get("user"), *MENTION.findall(whole_text(message))]
    return list(dict.fromkeys(filter(None, users)))


def _earlier(message: Json, names: dict[str, str]) -> Earlier:
    user, ts = message.get("user", ""), message["ts"]
    cards = message.get("attachments") or ()
    files = [file for part in (message, *cards) for file in part.get("files") or ()]
    # An app may post under any name, but a person has one, whatever a forward's card calls them.
    known, given = names.get(user), message.get("username")
    author = (given or known) if message.get("bot_id") else (known or given)
    return Earlier(
        id=ts,
        author=author or message.get("bot_profile", {}).get("name") or user,
        text=readable(whole_text(message), names),
        attachments=tuple(attachments_of(files)),
        author_id=user or message.get("bot_id", ""),
        sent_at=float(ts or 0),
        foreign=bool(message.get("bot_id")) or user in SYSTEM_USERS or any(map(shows_others_words, cards)),
    )

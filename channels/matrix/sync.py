"""Follows `/sync` from the stored position: new messages, gaps in them, and invitations."""

import asyncio
import time
from contextlib import suppress
from uuid import uuid4

import orjson
import structlog

from channels.base import Sink
from channels.errors import BadMarkup, ChannelError, OutcomeUnknown, RetryAfter, Unavailable
from channels.inbound import Deletion, Event, Route, Sender
from channels.matrix.api import REFUSALS, TIMEOUT_S, ClientApi
from channels.matrix.cleartext import Cleartext
from channels.matrix.content import value_at
from channels.matrix.events import MESSAGE_TYPES, REACTION_TYPE, reacted_to
from channels.matrix.reader import Reader, Waiting
from channels.matrix.rooms import RoomCache
from config.payloads import MALFORMED, Json

log = structlog.get_logger()

POLL_S = 30
SHORT_POLL_S = 2
"""While somebody is soon to be told that their key is missing."""
PAGE = 100
MAX_GAP_PAGES = 20
MAX_INVITATIONS = 100
JOIN_PAUSE_S = 60.0
_TYPES = [
    *MESSAGE_TYPES,
    REACTION_TYPE,
    "m.room.member",
    "m.room.redaction",
    "m.room.encryption",
    "m.room.history_visibility",
]
_NOTHING = {"not_types": ["*"]}


def _filter(**timeline: object) -> str:
    room = {"timeline": {"types": _TYPES} | timeline, "state": _NOTHING | {"lazy_load_members": True}}
    quiet = {"ephemeral": _NOTHING, "account_data": _NOTHING}
    return orjson.dumps({"room": room | quiet, "presence": _NOTHING, "account_data": _NOTHING}).decode()


class SyncLoop:
    def __init__(self, api: ClientApi, rooms: RoomCache, sink: Sink, codec: Cleartext) -> None:
        self._api = api
        self._rooms = rooms
        self._sink = sink
        self._codec = codec
        self._reader = Reader(api, rooms, codec)
        self._since = ""
        self._invitations: dict[str, str] = {}
        """Inviters by room. A sync names each only once, so they are stored with the position."""
        self._join_after: dict[str, float] = {}
        self._learning: asyncio.Task[None] | None = None

    async def run(self) -> None:
        self._rooms.follow(self._codec.state)
        try:
            await self._follow()
        finally:
            self._rooms.in_step = False
            if self._learning:
                self._learning.cancel()

    async def _follow(self) -> None:
        await self._codec.start()
        if position := await self._codec.state.read("position"):
            stored = orjson.loads(position)
            self._since = stored["since"]
            self._invitations = stored["invitations"]
            self._reader.waiting = [Waiting(**entry) for entry in stored.get("waiting", ())]
        wait_s = 0  # The first answer comes at once, as the sign that the channel is up.
        while True:
            batch = await self._poll(wait_s)
            self._sink.alive()
            # The next poll makes the homeserver delete the keys in this one, so they are committed first.
            await self._codec.apply(batch)
            rooms, invited, waiting = batch.get("rooms", {}), dict(self._invitations), list(self._reader.waiting)
            may_have_keys = not wait_s or bool(value_at(list, batch, "to_device", "events"))
            messages: list[Event] = [*await self._reader.late_messages(may_have_keys)]
            # With no position, all that the rooms hold is history.
            joined = rooms.get("join", {}) if self._since else {}
            if not self._since:
                self._rooms.forget_all()
            for room, news in joined.items():
                messages += await self._messages(room, news.get("timeline", {}))
            self._rooms.in_step = True
            if messages:
                await self._sink.receive(*messages)
            await self._note_invitations(rooms)
            await self._join()
            if messages or invited != self._invitations or waiting != self._reader.waiting or not self._since:
                stored = {
                    "since": batch["next_batch"],
                    "invitations": self._invitations,
                    "waiting": self._reader.waiting,
                }
                await self._codec.state.write({"position": orjson.dumps(stored).decode()})
            self._learning = self._learning or asyncio.create_task(self._learn_all())
            for room in joined:
                await self._learn(room)
            self._since, wait_s = batch["next_batch"], SHORT_POLL_S if self._reader.has_untold else POLL_S

    async def _learn(self, room: str) -> None:
        """Looks a room up before anybody writes there, so that their first words need not wait for that."""
        if self._rooms.has_space_for(room):
            with suppress(ChannelError, *MALFORMED):
                await asyncio.gather(self._rooms.as_synced(room), self._codec.expect(room, {"type": "m.room.message"}))

    async def _learn_all(self) -> None:
        with suppress(ChannelError):
            for room in value_at(list, await self._api.call("GET", "v3", "joined_rooms"), "joined_rooms"):
                await self._learn(str(room))

    async def _poll(self, wait_s: int) -> Json:
        if self._since:
            query = {"since": self._since, "filter": _filter(limit=PAGE), "timeout": str(wait_s * 1000)}
            try:
                return await self._api.call("GET", "v3", "sync", query=query, timeout_s=wait_s + TIMEOUT_S)
            except BadMarkup as error:
                log.warning("the homeserver does not know the stored position; reading from now", cause=str(error))
                self._since = ""
        # Synapse answers a request that it has seen from a cache, and an old position would replay messages.
        query = {"filter": _filter(limit=1, not_types=[uuid4().hex])}
        return await self._api.call("GET", "v3", "sync", query=query, timeout_s=POLL_S + TIMEOUT_S)

    async def _messages(self, room_id: str, timeline: Json) -> list[Event]:
        if timeline.get("limited"):
            self._rooms.forget(room_id)
        messages: list[Event] = []
        try:
            for event in await self._unread(room_id, timeline):
                try:
                    self._rooms.apply(room_id, event)
                    if not reacted_to(event):
                        messages += await self._reader.messages(room_id, event)
                    elif reaction := (await self._rooms.as_synced(room_id)).reaction(event):
                        messages.append(reaction)
                    messages += await self._deletions(room_id, event)
                except MALFORMED as error:
                    log.warning("unreadable event skipped", chat=room_id, cause=type(error).__name__)
        except REFUSALS as error:
            log.warning("cannot read a room", chat=room_id, cause=str(error))
        return messages

    async def _deletions(self, room_id: str, event: Json) -> list[Deletion]:
        """A homeserver may pass on a redaction that it has not carried out, so the message itself is asked for."""
        if event["type"] != "m.room.redaction" or event["sender"] == self._rooms.bot:
            return []
        target = value_at(str, event, "redacts") or value_at(str, event, "content", "redacts")
        is_gone = bool(target) and not (await self._api.event(room_id, target)).get("content")
        return [Deletion(room_id, (target,))] if is_gone else []

    async def _unread(self, room: str, timeline: Json) -> list[Json]:
        """The room's events since the stored position, oldest first.

        A sync gives only the newest events, so this walks back through the rest. In a room that the bot has just
        joined it walks back to the invitation, because people write before the bot has joined.
        """
        events: list[Json] = []
        page, token, gap = timeline.get("events", [])[::-1], timeline.get("prev_batch"), timeline.get("limited")
        joined_at = None
        for pages_left in range(MAX_GAP_PAGES, -1, -1):
            for event in page:
                before, now = self._own_membership(event)
                if now == "invite" or (now == "join" and before not in ("join", "invite")):
                    return events[::-1]
                if now == "join" and before == "invite":
                    joined_at = len(events)
                events.append(event)
            if not token or not (gap or joined_at is not None):
                break
            if not pages_left:
                log.warning("too much was written while the bot was away; the oldest is skipped", chat=room)
                break
            query = {"dir": "b", "from": token, "limit": str(PAGE), "filter": orjson.dumps({"types": _TYPES}).decode()}
            bound = {"to": self._since} if joined_at is None else {}
            answer = await self._api.call("GET", "v3", "rooms", room, "messages", query=query | bound)
            page, token = answer["chunk"], answer.get("end")
        # Where the invitation is out of sight, what came before the join may be old.
        return events[:joined_at][::-1]

    def _own_membership(self, event: Json) -> tuple[str, str]:
        """The bot's membership before and after this event. Both are empty if the event is not about that."""
        if value_at(str, event, "type") != "m.room.member" or event.get("state_key") != self._rooms.bot:
            return "", ""
        before = value_at(str, event, "unsigned", "prev_content", "membership")
        return before, value_at(str, event, "content", "membership")

    async def _note_invitations(self, rooms: Json) -> None:
        for room in rooms.get("leave", {}):
            self._rooms.forget(room)
        for room in (*rooms.get("leave", {}), *rooms.get("join", {})):
            self._drop_invitation(room)
        for room, news in rooms.get("invite", {}).items():
            # The server puts the real invitation last, after state that the inviter chose.
            for event in reversed(value_at(list, news, "invite_state", "events")):
                if value_at(str, event, "state_key") == self._rooms.bot and event.get("type") == "m.room.member":
                    self._invitations[room] = inviter = value_at(str, event, "sender")
                    if not await self._admits(room, inviter):
                        log.warning("invitation left pending: `allow_from` does not admit", user=inviter, chat=room)
                    break
        if len(self._invitations) <= MAX_INVITATIONS:
            return
        pending = [room for room, inviter in self._invitations.items() if not await self._admits(room, inviter)]
        for room in pending[:-MAX_INVITATIONS]:
            self._drop_invitation(room)

    async def _join(self) -> None:
        for room, inviter in list(self._invitations.items()):
            if not await self._admits(room, inviter) or time.monotonic() < self._join_after.get(room, 0):
                continue
            try:
                await self._api.call("POST", "v3", "rooms", room, "join", body={})
            except (RetryAfter, Unavailable, OutcomeUnknown) as error:
                # One room's dead server must not hold up the others.
                pause_s = error.seconds if isinstance(error, RetryAfter) else JOIN_PAUSE_S
                self._join_after[room] = time.monotonic() + pause_s
                log.warning("cannot join a room yet", chat=room, cause=str(error))
                continue
            except REFUSALS as error:
                log.warning("cannot join a room", chat=room, cause=str(error))
            self._drop_invitation(room)

    async def _admits(self, room: str, inviter: str) -> bool:
        return await self._sink.admits(Route(room), Sender(inviter))

    def _drop_invitation(self, room: str) -> None:
        self._invitations.pop(room, None)
        self._join_after.pop(room, None)

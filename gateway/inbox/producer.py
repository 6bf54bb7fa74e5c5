"""Makes the jobs that no chat message asks for, such as those of an API client or a schedule. It works on any replica.

A caller finds the `route`, and makes an `Origin` into a `post` or a `question`, which it then submits.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import structlog

from channels.base import Channel
from channels.errors import BadAddress, ChannelError, Unavailable
from channels.files import File, StoredFile
from channels.inbound import Attachment, Inbound, Route, Sender
from channels.markup.page import Segment
from gateway import access
from gateway.job import BaseJob, Post, Question
from gateway.store.bot_store import BotStore
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key, with_agent

LOOKUP_TIMEOUT_S = 3.0
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Origin:
    key: str
    """Unique for this bot. A second job with the same key is not stored."""
    route: Route
    author: Sender
    is_member: bool = False
    """The author is a person in the chat, whose present rights apply. Otherwise the configuration vouches for it."""
    untrusted: bool = False
    """The text was made from a hook's body."""
    agent: str = ""
    """In place of the chat's own."""


class Producer:
    def __init__(self, channel: Channel[Any], store: BotStore) -> None:
        self._channel = channel
        self._store = store

    async def route(
        self, chat: str, thread: str = "", mentions: Sequence[Sender] = (), *, needs_audience: bool = False
    ) -> Route:
        """The route for one job. Its first message notifies the people in `mentions`.

        Raises `BadAddress` for an id that is wrong. Raises `Unavailable` if the chat cannot be looked up now and is
        unknown, or if who is in it may have changed and the job `needs_audience`, as a prompt does for its history.
        """
        if fault := self._channel.settings.address_fault(chat, thread):
            raise BadAddress(*fault)
        route = self._channel.route_to(chat, thread)
        if self._channel.moving_chats and not route.private:
            route = await self._store.chats.resolve(route)
        if self._channel.learns_chats and (latest := await self._store.conversations.route_in_chat(route)):
            route = replace(route, private=latest.private, server=latest.server, extra=latest.extra)
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT_S):
                route = await self._channel.locate(route)
        except BadAddress:
            raise
        except (ChannelError, TimeoutError) as error:
            log.warning("chat not looked up", channel=self._channel.name, chat=chat, cause=str(error) or "timed out")
            known = await self._store.conversations.route_at(route)
            may_pass = isinstance(error, TimeoutError) or error.transient
            if may_pass and (not known or (needs_audience and self._channel.changing_audiences)):
                raise Unavailable(f"the {'thread' if thread else 'chat'} cannot be looked up just now") from None
            if known:
                # A chat whose audience can change may have gained a member since, so it counts as shared.
                private = known.private and not self._channel.changing_audiences
                route = replace(route, private=private, private_thread=known.private_thread, server=known.server)
            elif thread:
                raise BadAddress("thread", f"the bot cannot see this thread: {error}") from None
        return replace(route, mentions=tuple(mentions))

    def post(self, origin: Origin, *segments: Segment, files: Sequence[File] = (), is_open: bool = False) -> Arrival:
        blobs, stored = _with_hashes(files)
        post = Post(**self._envelope(origin), segments=segments, files=stored, is_open=is_open)
        if not origin.is_member:
            # Such a text is meant for the chat, whoever is in it by then.
            post = replace(post, route=replace(post.route, person=""))
        return Arrival(post, blobs=blobs)

    def question(self, origin: Origin, prompt: str, files: Sequence[File] = ()) -> Arrival:
        blobs, stored = _with_hashes(files)
        attachments = tuple(Attachment(file.name, file.media_type, file.size, blob=file.blob) for file in stored)
        message = Inbound(origin.key, origin.route, origin.author, prompt, sent_at=0, attachments=attachments)
        return Arrival(Question(**self._envelope(origin), messages=(message,)), blobs=blobs)

    def _envelope(self, origin: Origin) -> dict[str, Any]:
        route, author = origin.route, origin.author
        history_owner = access.history_owner(self._channel.settings, route, author.id) if origin.is_member else ""
        return BaseJob(
            key=origin.key,
            conversation=with_agent(conversation_key(self._store.bot, route, history_owner), origin.agent),
            route=route,
            author=author,
            source="member" if origin.is_member else "operator",
            untrusted=origin.untrusted,
        ).envelope()


def _with_hashes(files: Sequence[File]) -> tuple[dict[str, bytes], tuple[StoredFile, ...]]:
    stored = tuple(map(StoredFile.of, files))
    return {each.blob: file.content for each, file in zip(stored, files, strict=True)}, stored

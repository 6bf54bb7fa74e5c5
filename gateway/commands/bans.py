"""`/ban` and `/unban`. A ban reaches as far as the rights of the admin who gives it."""

import asyncio
from contextlib import suppress
from typing import Any

import structlog

from channels.base import Channel
from channels.errors import ChannelError, within
from channels.inbound import Route, Sender
from config.language import sentence, tr
from config.people import ROLE
from config.schema.channels import ChannelSettings
from gateway import access
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.commands.replies import Replies
from gateway.job import Command, Question
from gateway.settings import BotSettings, TurnSettings
from gateway.store.bot_store import BotStore
from gateway.store.people import EVERYWHERE, Ban

WHOM = sentence("Give the person's id, or send this in reply to a message of theirs.")
PERSON = rf"@.{{1,80}}|{WORD}"
"""An id or a mention, whose name may hold spaces."""
MAX_LISTED = 100
MAX_ID_CHARS = 255
log = structlog.get_logger()


def _has_admins(settings: ChannelSettings) -> bool:
    return settings.user_id_format is not None and any(scope.admins for _, scope in settings.scopes())


class BanCommands:
    def __init__(self, channel: Channel[Any], store: BotStore, settings: BotSettings, replies: Replies) -> None:
        self._channel = channel
        self._bot = store.bot
        self._bans = store.bans
        self._settings = settings
        self._replies = replies
        self._loading = asyncio.Lock()

    async def load(self) -> None:
        """Puts the stored bans in force."""
        async with self._loading:
            self._settings.enforce(await self._bans.all())

    @ChatCommand(
        "ban",
        sentence("Stop answering somebody (admins)"),
        PERSON,
        right="chat_admin",
        repeats=True,
        is_offered=_has_admins,
    )
    async def ban(self, command: Command, settings: TurnSettings) -> Answer:
        person = _meant_by(command, settings.channel)
        if not person or self._bot.endswith(f":{person}"):
            return tr(WHOM)
        if await self._is_protected(person, command.route, settings):
            return tr("An admin cannot be banned.")
        ban = Ban(person, _reach(settings, command.route)[-1])
        await self._bans.add(ban)
        await self.load()
        log.info("banned", channel=settings.channel_name, user=person, place=ban.place, by=command.author.id)
        for job in [job for job in self._replies.current() if isinstance(job, Question) and job.author.id == person]:
            if access.is_denied(self._settings.channel, job.route, person):
                self._replies.stop(job)
        return _described(ban)

    @ChatCommand(
        "unban",
        sentence("Lift a ban, or list the bans (admins)"),
        PERSON,
        right="chat_admin",
        repeats=True,
        is_offered=_has_admins,
    )
    async def unban(self, command: Command, settings: TurnSettings) -> Answer:
        person, reach = _meant_by(command, settings.channel), _reach(settings, command.route)
        if command.argument and not person:
            return tr(WHOM)
        within_reach = [ban for ban in await self._bans.all() if EVERYWHERE in reach or ban.place in reach]
        if not person:
            listing = "\n".join(map(_described, within_reach[-MAX_LISTED:]))
            return listing or tr("There is no such ban that you could lift.")
        # A kill can make the command run again, and its answer must then be the same.
        if places := [ban.place for ban in within_reach if ban.person == person]:
            await self._bans.lift(person, places)
            await self.load()
            log.info("unbanned", channel=settings.channel_name, user=person, by=command.author.id)
        if access.is_denied(self._settings.channel, command.route, person):
            return tr("{person} is still refused here, by a rule that you cannot lift.", person=person)
        return tr("{person} is no longer banned.", person=person)

    async def _is_protected(self, user: str, route: Route, settings: TurnSettings) -> bool:
        """Admins cannot shut each other out, except that one of the whole channel may ban one of a chat."""
        channel, target = settings.channel, Sender(user)
        if channel.platform_roles:
            with suppress(ChannelError):
                target = await within(self._channel.call_timeout_s, self._channel.with_present_groups(route, target))
        peers = channel.admins if access.is_admin(settings) else settings.admins
        return channel.person(user, target.groups).is_named_in(peers)


def _meant_by(command: Command, settings: ChannelSettings) -> str:
    """One person's id, or nothing. A wildcard or a role would shut out many at once."""
    quoted, format = command.message.quoted, settings.user_id_format
    user = command.message.mentioned or command.argument or (quoted.author_id if quoted else "")
    is_id = len(user) <= MAX_ID_CHARS and user.isascii() and user.isprintable() and format and format.matches(user)
    return user if is_id and not settings.is_wildcard(user) and not user.startswith(ROLE) else ""


def _reach(settings: TurnSettings, route: Route) -> list[str]:
    """The places around this one that the admin rules, the widest last."""
    if access.is_admin(settings):
        return [EVERYWHERE]
    rules = settings.channel.rules_at(route.place)
    widest = [key for key, rule in rules.items() if settings.person.is_named_in(rule.admins or ())][-1]
    keys = settings.channel.keys_at(route.place)
    return keys[: keys.index(widest) + 1]


def _described(ban: Ban) -> str:
    if ban.place == EVERYWHERE:
        return tr("{person} is banned everywhere.", person=ban.person)
    return tr("{person} is banned in {place}.", person=ban.person, place=ban.place)

"""What a bot must remember of its platform across a restart: long rate-limit pauses, and the adapter's state."""

import time
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, or_, select, union

from config.schema.channels import ChannelSettings
from gateway.store.scope import BotScope, upsert
from gateway.store.tables import channel_state, conversations, inbox, pauses

CHANNEL_NAME = "gateway/channel"
"""The key under which a bot notes its channel's name, for the commands that work without connecting to it."""

LISTENING_EPOCH = "gateway/listening"
"""The key under which an owner notes its lease's epoch once it listens, for the owner before it."""

STRAY_PREFIX = "gateway/stray/"
"""Begins the key of each note about a send that may have left a stray copy."""

MAX_RESTORED_PAUSE_S = 600.0
"""The clock may have been set back since a pause was stored. If it really lasts longer, the platform says so again."""


class PlatformState:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def pause(self, scope: str, seconds: float) -> None:
        row = {"bot": self._scope.bot, "scope": scope, "expires_at": time.time() + seconds}
        await self._scope.run(lambda db: db.execute(upsert(db, pauses, "expires_at"), row))

    async def pauses(self) -> dict[str, float]:
        """The seconds left, by scope."""
        query = select(pauses).where(pauses.c.bot == self._scope.bot, pauses.c.expires_at > time.time())
        rows = await self._scope.run(lambda db: db.execute(query).all())
        return {row.scope: min(row.expires_at - time.time(), MAX_RESTORED_PAUSE_S) for row in rows}

    async def read(self, key: str) -> str | None:
        state = channel_state.c
        current = or_(state.expires_at.is_(None), state.expires_at > time.time())
        query = select(state.value).where(state.bot == self._scope.bot, state.key == key, current)
        value: str | None = await self._scope.run(lambda db: db.scalar(query))
        return value

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        """A value of None deletes its key."""
        bot, expires_at = self._scope.bot, None if keep_s is None else time.time() + keep_s

        def write(db: Connection) -> None:
            for key, value in values.items():
                if value is None:
                    db.execute(channel_state.delete().where(channel_state.c.bot == bot, channel_state.c.key == key))
                else:
                    row = {"bot": bot, "key": key, "value": value, "expires_at": expires_at}
                    db.execute(upsert(db, channel_state, "value", "expires_at"), row)

        await self._scope.run(write)


def channel_names(db: Connection, channels: Mapping[str, ChannelSettings]) -> dict[str, str]:
    """By bot. Records are kept by the bot's id on its platform, and each bot notes its channel's name as it connects.

    After a rename, a channel that is the only one of its type takes the bots that have no configured name.
    Any other bot keeps its last name, or goes by its id.
    """
    return noted_channel_names(db, channels, db.scalars(union(select(conversations.c.bot), select(inbox.c.bot))).all())


def noted_channel_names(
    db: Connection, channels: Mapping[str, ChannelSettings], bots: Iterable[str] = ()
) -> dict[str, str]:
    """The same for `bots` and those that have noted a name, without the slow search for any others."""
    noted = select(channel_state.c.bot, channel_state.c.value).where(channel_state.c.key == CHANNEL_NAME)
    names = {bot: bot for bot in bots} | {row.bot: row.value for row in db.execute(noted)}
    for name, settings in channels.items():
        is_only_one = sum(other.type == settings.type for other in channels.values()) == 1
        if is_only_one and name not in names.values():
            orphans = [bot for bot in names if bot.startswith(f"{settings.type}:") and names[bot] not in channels]
            names |= dict.fromkeys(orphans, name)
    return names


def bot_named(db: Connection, name: str, channels: Mapping[str, ChannelSettings]) -> str:
    """The bot of a channel whose platform gives it no id. It is named after its channel's first name."""
    kind, names = channels[name].type, channel_names(db, channels)
    own = [bot for bot, channel in names.items() if channel == name and bot.startswith(f"{kind}:")]
    latest = select(conversations.c.bot).where(conversations.c.bot.in_(own)).order_by(conversations.c.updated_at.desc())
    if own:
        return db.scalar(latest.limit(1)) or own[0]
    bot = f"{kind}:{name}"
    # A channel that has been renamed may still use the id.
    while names.get(bot) in channels:
        bot += "+"
    return bot

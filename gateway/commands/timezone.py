"""`/timezone`, with which a person chooses the zone in which the bot tells and understands their times."""

import time
from typing import Any

from channels.base import Channel
from config import cron
from config.language import joined, sentence, tr
from config.zones import zone_like, zone_named
from gateway.commands.declaration import Answer, ChatCommand
from gateway.job import Command
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.tasks import in_thread

AUTOMATIC = "auto"
"""Goes back to the zone of the person's profile or chat."""


class TimeZoneCommand:
    def __init__(self, channel: Channel[Any], store: BotStore) -> None:
        self._channel = channel
        self._store = store

    @ChatCommand("timezone", sentence("Show or set your time zone"), r"\S{1,64}( \S{1,32}){0,2}")
    async def timezone(self, command: Command, settings: TurnSettings) -> Answer:
        person, written = command.author.id, command.argument
        if not written:
            zone = await self._store.preferences.timezone(person) or settings.timezone
            return joined(" ", [_now_in(zone), self._how_to_change(command)])
        chosen = "" if written.lower() == AUTOMATIC else await in_thread(zone_named, written)
        if chosen is None:
            like = await in_thread(zone_like, written)
            return joined(" ", [tr("There is no such time zone."), self._how_to_change(command, like)])
        await self._store.preferences.set_timezone(person, chosen)
        zone = chosen or settings.timezone
        said = [_now_in(zone)]
        if any(each.schedule.timezone != zone for each in await self._store.schedules.made_by(person)):
            said.append(tr("The schedules that you have already keep their times."))
        return joined(" ", said)

    def _how_to_change(self, command: Command, example: str | None = None) -> str:
        return tr(
            "To change the zone, send {prefix}timezone with a name such as {example}.",
            prefix=self._channel.command_prefix_at(command.route),
            example=example or "Europe/Berlin",
        )


def _now_in(zone: str) -> str:
    return tr("For you it is now {when}.", when=cron.in_words(time.time(), zone))

"""Registers the slash commands, beside those that another program has given the same application.

Discord replaces the whole list at once, so the other program's commands are read first and sent back as they were.
"""

import asyncio
from collections.abc import Mapping

import orjson
import structlog
from discord.http import Route

from channels.discord import outbound
from channels.discord.client import GatewayClient
from channels.errors import ChannelError
from channels.state import State
from config.payloads import Json

log = structlog.get_logger()

PATH = "/applications/{id}/commands"
CHAT_INPUT = 1
"""The type of a slash command. The other types have names of their own, which never clash with these."""
_REGISTERED = "commands"


class SlashCommands:
    def __init__(self, channel_name: str, client: GatewayClient, state: State, *, replace: bool) -> None:
        self._name = channel_name
        self._client = client
        self._state = state
        self._replace = replace
        self._foreign_names: set[str] = set()

    def is_foreign(self, used: Json) -> bool:
        """Whether an interaction's command is another program's to answer. Ours are never those of one server."""
        return used.get("type", CHAT_INPUT) != CHAT_INPUT or "guild_id" in used or used["name"] in self._foreign_names

    async def register(self, commands: Mapping[str, str]) -> None:
        try:
            await self._register(await asyncio.to_thread(outbound.slash_commands, commands))
        except ChannelError as error:
            log.warning("slash commands not registered; they work as text", channel=self._name, cause=str(error))

    async def _register(self, wanted: list[Json]) -> None:
        rest, application = self._client.rest, self._client.application_id
        present = await rest.get(PATH, {"with_localizations": "true"}, id=application)
        # A command is ours if the store remembers it, or if it has our words in any language.
        known = {tuple(each) for each in orjson.loads(await self._state.read(_REGISTERED) or "[]")}
        for command in wanted:
            wordings = command["description"], *command["description_localizations"].values()
            known |= {(command["name"], wording) for wording in wordings}
        ours = [command for command in present if _mark(command) in known]
        foreign = [] if self._replace else [command for command in present if command not in ours]
        self._foreign_names = {command["name"] for command in foreign if command["type"] == CHAT_INPUT}
        if taken := sorted(self._foreign_names & {command["name"] for command in wanted}):
            log.warning(
                "another program has slash commands of these names; type ours as text, or set `replace_commands: true`",
                channel=self._name,
                commands=taken,
            )
        free = [command for command in wanted if command["name"] not in taken]
        # The old ones stay on record too, because the call may fail.
        await self._state.write({_REGISTERED: orjson.dumps(sorted(set(map(_mark, ours + free)))).decode()})
        await rest.request(Route("PUT", PATH, id=application), json=foreign + free)


def _mark(command: Json) -> tuple[str, str]:
    return command["name"], command.get("description", "")

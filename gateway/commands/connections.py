"""`/connections`: a person's own accounts on MCP servers."""

import re
from dataclasses import replace

import structlog

from config.language import sentence, tr
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.job import Command
from gateway.settings import TurnSettings
from gateway.store.connections import CODE, Account
from gateway.tools.mcp.accounts import Accounts
from gateway.turn.sign_in import SIGNED_IN, invitation

log = structlog.get_logger()


class ConnectionCommands:
    def __init__(self, accounts: Accounts, bot: str, prefix: str) -> None:
        self._accounts = accounts
        self._store = accounts.store
        self._bot = bot
        self._prefix = prefix

    @ChatCommand(
        "connections",
        sentence("List or remove your connected accounts"),
        rf"(add|remove)\s+.+|{WORD}",
        repeats=True,
        needs_accounts=True,
    )
    async def connections(self, command: Command, settings: TurnSettings) -> Answer:
        person, offered = command.author.id, settings.personal_servers
        if re.fullmatch(CODE, command.argument, re.IGNORECASE | re.ASCII):
            return await self._confirm(person, command.argument)
        connected = await self._store.of(self._bot, person)
        if not (known := sorted({*connected, *offered})):
            return tr("There are no accounts to connect here.")
        action, _, typed = " ".join(command.argument.lower().split()).partition(" ")
        server = next((name for name in known if name.lower() == typed), "")
        account = Account(self._bot, person, server)
        if action == "remove" and server:
            # A kill can make the command run again, and its answer must then be the same.
            if server in connected:
                await self._accounts.disconnect(account, connected[server], settings.tools.mcp.get(server))
                log.info("account disconnected", server=server, user=person)
            return tr("Your account on {server} is no longer connected.", server=server)
        if action == "add" and server in offered:
            if not command.route.private:
                return tr("Ask me that in a private chat, because the link is only for you.")
            link = await self._store.begin(account, self._prefix)
            notice = command.as_notice(*invitation(server, settings.public_url, link), topic=f"sign-in/{server}")
            return replace(notice, outcome="answered", cause="", command=command.message.text)
        lines = [
            tr("{server}: connected", server=name) if name in connected else tr("{server}: not connected", server=name)
            for name in known
        ]
        usage = tr(
            "{command} add NAME connects an account, and {command} remove NAME removes it.",
            command=f"{self._prefix}connections",
        )
        return "\n".join([*lines, usage])

    async def _confirm(self, person: str, code: str) -> Answer:
        if not (server := await self._store.confirm(self._bot, person, code)):
            return tr("That code is wrong, has expired, or comes from somebody else's link.")
        log.info("account connected", server=server, user=person)
        return tr(SIGNED_IN, server=server)

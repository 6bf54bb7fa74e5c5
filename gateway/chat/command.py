"""Recognises commands, however they were given: natively, as text or by a button."""

import re
from typing import NamedTuple

from channels.inbound import Inbound

COMMANDS = {
    "stop": "Stop the reply being written",
    "new": "Start a fresh conversation",
    "retry": "Answer the last message again",
    "model": "Show or switch the model",
    "status": "Show the model and token use",
    "help": "List the commands",
}
# "!new ideas, please" is a message, so only some commands take a word after them.
_COMMAND = re.compile(r"[/!](?:(new|retry|status|help)|(stop|model|approve|deny|start)(?:\s+(\S+))?)", re.IGNORECASE)


class Command(NamedTuple):
    name: str
    argument: str

    @property
    def controls(self) -> bool:
        """It acts on a reply in progress, so no queue or limit may hold it up."""
        return self.name in ("stop", "approve", "deny")

    @property
    def queues(self) -> bool:
        """It changes the history, so it takes its turn among the messages."""
        return self.name in ("new", "retry")


def parse(message: Inbound) -> Command | None:
    if not (found := _COMMAND.fullmatch(message.text.strip())):
        return None
    name = (found[1] or found[2]).lower()
    return Command("help" if name == "start" else name, found[3] or "")

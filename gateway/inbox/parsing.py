"""Recognises commands, however they were given: natively, as text or by a button."""

import re

from config.language import sentence

COMMANDS = {
    "stop": sentence("Stop the reply being written"),
    "new": sentence("Start a fresh conversation"),
    "retry": sentence("Answer the last message again"),
    "model": sentence("Show or switch the model"),
    "status": sentence("Show the model and token use"),
    "schedules": sentence("List or cancel reminders and schedules"),
    "memory": sentence("Show or clear what is remembered here"),
    "help": sentence("List the commands"),
}
APPROVAL_COMMANDS = ("approve", "allow", "deny", "details")
PAIRING_COMMANDS = ("admit", "refuse", "revoke", "paired")
PAIRING_REQUEST = "pairing request"
"""The name of the job that a stranger's message becomes. Nobody can type it."""
CONTROLS = ("stop", *APPROVAL_COMMANDS)
"""They act on a reply in progress, so no queue or limit may hold them up."""
# "!new ideas, please" is a message, so only some commands take a word after them.
_COMMAND = re.compile(
    r"[/!](?:(new|retry|status|help)"
    r"|(stop|model|approve|deny|start)(?:\s+(\S+))?"
    r"|(memory|schedules)(?:\s+((?:(?:cancel|clear|forget)\s+)?\S+))?)",
    re.IGNORECASE,
)


_APPROVAL_COMMAND = re.compile(r"[/!](allow|details)(?:\s+([0-9a-f]{8}))?", re.IGNORECASE)
_PAIRING_COMMAND = re.compile(r"[/!](admit|refuse|revoke|paired)(?:\s+(\S+))?", re.IGNORECASE)


def parse_command(text: str, *, pairing: bool = False) -> tuple[str, str]:
    """Gives the command's name and argument, or two empty strings."""
    for pattern in (_APPROVAL_COMMAND, _PAIRING_COMMAND) if pairing else (_APPROVAL_COMMAND,):
        if found := pattern.fullmatch(text.strip()):
            return found[1].lower(), found[2] or ""
    if not (found := _COMMAND.fullmatch(text.strip())):
        return "", ""
    name = (found[1] or found[2] or found[4]).lower()
    return "help" if name == "start" else name, found[3] or found[5] or ""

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

_WORD = r"\S+"
# "!new ideas, please" is a message, so a command is one only with no argument or with one that fits its pattern here.
_ARGUMENTS = {
    **dict.fromkeys(("new", "retry", "status", "help"), ""),
    **dict.fromkeys(("stop", "model", "approve", "deny", "start", *PAIRING_COMMANDS), _WORD),
    **dict.fromkeys(("allow", "details"), "[0-9a-f]{8}"),
    **dict.fromkeys(("memory", "schedules"), rf"((cancel|clear|forget)\s+)?{_WORD}"),
}
_COMMAND = re.compile(r"[/!]([A-Za-z]+)(?:\s+(.+))?", re.DOTALL)


def parse_command(text: str, *, pairing: bool = False) -> tuple[str, str]:
    """Gives the command's name and argument, or two empty strings."""
    if not (found := _COMMAND.fullmatch(text.strip())):
        return "", ""
    name, argument = found[1].lower(), found[2] or ""
    if name not in _ARGUMENTS or (name in PAIRING_COMMANDS and not pairing):
        return "", ""
    if argument and not re.fullmatch(_ARGUMENTS[name], argument, re.IGNORECASE):
        return "", ""
    return "help" if name == "start" else name, argument

"""Recognises commands, however they were given: natively, as text or by a button."""

import re

COMMANDS = {
    "stop": "Stop the reply being written",
    "new": "Start a fresh conversation",
    "retry": "Answer the last message again",
    "model": "Show or switch the model",
    "status": "Show the model and token use",
    "schedules": "List or cancel reminders and schedules",
    "memory": "Show or clear what is remembered here",
    "help": "List the commands",
}
CONTROLS = ("stop", "approve", "deny")
"""They act on a reply in progress, so no queue or limit may hold them up."""
# "!new ideas, please" is a message, so only some commands take a word after them.
_COMMAND = re.compile(
    r"[/!](?:(new|retry|status|help)"
    r"|(stop|model|approve|deny|start)(?:\s+(\S+))?"
    r"|(memory|schedules)(?:\s+((?:(?:cancel|clear|forget)\s+)?\S+))?)",
    re.IGNORECASE,
)


def parse_command(text: str) -> tuple[str, str]:
    """Gives the command's name and argument, or two empty strings."""
    if not (found := _COMMAND.fullmatch(text.strip())):
        return "", ""
    name = (found[1] or found[2] or found[4]).lower()
    return "help" if name == "start" else name, found[3] or found[5] or ""

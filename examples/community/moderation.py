"""Decides which questions reach the model."""

import re

from draftwire import ToolContext

INVITATION = re.compile(r"discord(\.gg|(app)?\.com/invite)/", re.IGNORECASE)
MAX_CHARS = 3000


def screen(text: str, context: ToolContext) -> bool | str:
    if "moderators" in context.roles:
        return True
    if INVITATION.search(text):
        # An answer would only draw attention to it.
        return False
    if len(text) > MAX_CHARS:
        return "That is too long for me. Please send only the part that matters."
    return True

"""Tells a request to go ahead from any other question, and a yes from a no, where a protocol has only free text."""

import re

APPROVAL_PATTERN = (
    r"(?is)\by(es)? ?(/|or) ?no?\b"
    r"|^(?!.*\b(what|which|who|whom|whose|when|where|why|how|or|have|know|ask)\b)"
    r"(?=.*\?)(?=.*\b(approve|approval|allow|permission|proceed|go ahead|are you sure|(may|shall|should|can) I)\b)"
)
"""Matches an English question that wants a yes or a no."""

_YES = re.compile(
    r"(?i)\W*(y|yes|yeah|yep|true|ok|okay|sure|approved?|confirm(ed)?|proceed|go ahead|do it"
    r"|ja|s[ií]|sim|да|はい|是的?|好的?)(\W+(please|thanks|go ahead|do it))*\W*"
)
_NO = re.compile(
    r"(?i)\W*((do not|don['\u2019]?t|never|cancel|stop|abort|deny|denied|reject(ed)?|decline)\b"
    r"|(n|no|nope|nah|false|not (now|yet)|nein|não|нет|いいえ|不要?|否)( (thanks|thank you|way))?\s*([^\w\s]|$))"
)
_CLOSED = re.compile(
    r"(?is)^(?!.*\b(what|which|who|whom|whose|when|where|why|how|or)\b).*\b(confirm|do you want|would you like|ok to)\b"
)
"""A further way to want a yes or a no."""
_OPEN = re.compile(r"(?i)^\W*any|\b(what|which|who|whom|whose|when|where|why|how)\b")
_NEGATION = re.compile(r"(?i)\b(no|not|nope|nah|never|wait|hold on|stop|cancel|nein|nicht|não|нет)\b|n['\u2019]t\b")


def is_yes(words: str) -> bool:
    return bool(_YES.fullmatch(words))


def refuses(question: str, words: str) -> bool:
    """Whether these words are a no. To a question that wants a yes or a no, anything but a yes is."""
    if re.search(APPROVAL_PATTERN, question) or _CLOSED.search(question):
        return not is_yes(words)
    # "No onions" answers "What would you like on it?", and refuses nothing.
    return bool(_NO.match(words) or (not _OPEN.search(question) and _NEGATION.search(words)))

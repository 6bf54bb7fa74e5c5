"""Which sources a reply lists. No I/O.

The list is drawn from the turn's stored tool results. So it survives a crash, and holds nothing that the model made up.
"""

import re
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple
from urllib.parse import quote

from config.schema.knowledge import KnowledgeSettings
from gateway.knowledge.labels import hits_in
from gateway.knowledge.terms import terms_in
from providers.messages import Citation, Message

MAX_SOURCES = 8
MAX_SENTENCES = 100
SHARED_TERMS = 0.6
"""A sentence draws on a passage if this share of its terms is in the passage."""
MIN_TERMS = 6
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")


class _Shown(NamedTuple):
    folder: str
    path: str
    place: str
    terms: frozenset[str]
    """Those that the answer has too."""


def sources_of(answer: str, turn: Sequence[Message], folders: Mapping[str, KnowledgeSettings]) -> list[Citation]:
    """The files that the answer names, among those that the model was given. Otherwise, those that it repeats."""
    whole = frozenset(terms_in(answer).split())
    hits = (hit for message in turn for hit in hits_in(message) if hit.folder in folders)
    shown = [_Shown(hit.folder, hit.path, hit.place, whole.intersection(terms_in(hit.text).split())) for hit in hits]
    named = _named(answer, shown)
    sentences = (set(terms_in(sentence).split()) for sentence in _SENTENCE_END.split(answer)[:MAX_SENTENCES])
    used = []
    for terms in sentences if shown else ():
        closest = _closest(terms, named or shown)
        if len(terms) >= MIN_TERMS and len(terms & closest.terms) >= SHARED_TERMS * len(terms):
            used.append(closest)
    for file in dict.fromkeys(each[:2] for each in named):
        if not any(each[:2] == file for each in used):
            used.append(_closest(whole, [each for each in named if each[:2] == file]))
    return list(dict.fromkeys(_citation(each, folders[each.folder]) for each in used))[:MAX_SOURCES]


def _named(answer: str, shown: list[_Shown]) -> list[_Shown]:
    """A file may be named by any end of its path, but `old/leave.md` does not name `new/leave.md`."""
    named = []
    for passage in shown:
        steps = f"{passage.folder}/{passage.path}".split("/")
        endings = "|".join(re.escape("/".join(steps[start:])) for start in range(len(steps)))
        if re.search(rf"(?<![\w/.-])(?:{endings})(?!\w)", answer, re.IGNORECASE | re.ASCII):
            named.append(passage)
    return named


def _closest(terms: Set[str], passages: list[_Shown]) -> _Shown:
    return max(passages, key=lambda passage: len(terms & passage.terms))


def _citation(passage: _Shown, settings: KnowledgeSettings) -> Citation:
    title = f"{passage.path}, {passage.place}" if passage.place else passage.path
    if not settings.base_url:
        return Citation("", title)
    page = re.match(r"Page (\d+)", passage.place) if passage.path.lower().endswith(".pdf") else None
    return Citation(f"{settings.base_url}/{quote(passage.path)}" + (f"#page={page[1]}" if page else ""), title)

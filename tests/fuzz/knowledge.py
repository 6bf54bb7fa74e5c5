"""Passages lose none of a text and keep to their size, any text has search terms, and a skill is read or refused."""

from contextlib import suppress

from gateway.knowledge.passages import MAX_HEADER_CHARS, MAX_PLACE_CHARS, PASSAGE_BYTES, passages_of
from gateway.knowledge.skills import _parsed
from gateway.knowledge.terms import terms_in
from gateway.readers.reading import Unreadable
from tests.fuzz.mutation import joined, split, text_mutator

SEEDS = [
    joined(0, "# a\n\nb. c\n\nd\n===\n\n```\n# e\n```\n[Page 2]\n| f | g |\n|---|---|\n" + "| 1 | ٢ |\n" * 200),
    joined(1, "a,b\n" + "日本語。,café\n" * 100),
    joined(0, "---\nname: a\ndescription: b: c\nmore: [d, {e: &f g}, *f]\n---\nh\n"),
]
mutate = text_mutator([*"#|-:\n[]{}&*!?'\"%²é日\u0301", "```", "[Page 1]\n", "---\n", ": ", "<<: ", "\\U"], 8000)


async def check(data):
    choices, text = split(data)
    passages = list(passages_of(text, is_table=bool(choices % 2)))
    assert all(len(each.text) <= PASSAGE_BYTES + MAX_HEADER_CHARS + 1 for each in passages)
    assert all(len(each.place) <= MAX_PLACE_CHARS for each in passages)
    kept = iter("".join(each.text for each in passages))
    # A line that marks a page becomes a passage's place.
    lines = [line for line in text.splitlines() if not line.startswith(("[Page ", "[Slide ", "[File: "))]
    assert all(character in kept for character in "".join("".join(lines).split()))
    terms_in(text).encode()
    with suppress(Unreadable):
        assert "/" not in _parsed(text, "").name

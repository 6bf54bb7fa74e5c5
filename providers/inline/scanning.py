"""Helps to look for markers in a model's text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter

_CODE = re.compile(r"(?P<fence>^[ \t]*+(?:`{3,}+(?![^`\n]*+`)|~{3,}+))|`++[^`\n]*+(?:`+|\Z)", re.M)


class CodeRanges:
    """Tells whether a position is in a code block or a code span, where a marker is only being quoted."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1

    @cached_property
    def _edges(self) -> list[int]:
        may_have_code = "`" in self._text or "~~~" in self._text
        return list(_starts_and_ends(self._text)) if may_have_code else []


def _starts_and_ends(text: str) -> Iterator[int]:
    open_fence = ""
    for found in _CODE.finditer(text):
        fence = (found["fence"] or "").strip()
        if open_fence:
            if fence.startswith(open_fence):
                open_fence = ""
                yield found.end()
        elif fence:
            open_fence = fence
            yield found.start()
        else:
            yield from found.span()


class Markers:
    """Strings that have a meaning in a model's text."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = tuple(markers)
        self.pattern = re.compile("|".join(map(re.escape, sorted(self._markers, key=len, reverse=True))))
        # A pattern whose choices all begin with one character is searched many times faster than a mixed one.
        self._by_first_character = {
            first: re.compile("|".join(map(re.escape, alike)))
            for first, alike in groupby(sorted(self._markers), itemgetter(0))
        }
        self._beginnings = {marker[:length] for marker in self._markers for length in range(1, len(marker))}
        self._first_character = re.compile("|".join({re.escape(marker[0]) for marker in self._markers}))
        self._longest = max(map(len, self._markers))

    def find_all(self, text: str) -> Iterable[re.Match[str]]:
        """Quick for a long text that has none, which is searched again for every draft."""
        has_any = any(first in text and alike.search(text) for first, alike in self._by_first_character.items())
        return self.pattern.finditer(text) if has_any else ()

    def begin_with(self, text: str) -> bool:
        """Whether more text could make this into one of them."""
        return not text or (len(text) < self._longest and text in self._beginnings)

    def held_back(self, text: str) -> str:
        """The text without an end that more text could make into one of them."""
        for found in self._first_character.finditer(text, max(0, len(text) - self._longest)):
            if text[found.start() :] in self._beginnings:
                return text[: found.start()]
        return text

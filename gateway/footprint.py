"""Works out how much memory JSON will take once it is parsed, from one piece of it at a time."""

import re

PLAIN_COPIES = 2.5
"""Base64 is a string beside its JSON, and then beside the file and the file's redacted copy."""
ESCAPED_COPIES = 3
"""The parser has a further copy of a string with escapes."""
WIDE_COPIES = 10
"""One character such as an emoji makes Python store four bytes for each character of its whole string."""
VALUE_BYTES = 400
"""What one value takes beside its text, when it is parsed and then made into models."""
QUOTE_BYTES = 25
"""Half of an empty string."""
_WIDE_ESCAPE = re.compile(rb"\\u(?!00[0-7])")
_LONGEST_ESCAPE = len(rb"\u0000")


class Footprint:
    def __init__(self) -> None:
        self.values = 0
        """A list or an object counts twice."""
        self.quotes = 0
        self.wide_bytes = 0
        """Of the ended strings that are not ASCII."""
        self._settled = 0.0
        self._is_in_string = False
        self._length = 0
        """Of the string that has not ended yet."""
        self._copies = PLAIN_COPIES
        self._carried = b""
        """An end that may be half of an escape."""

    @property
    def size(self) -> int:
        return int(self._settled + self._copies * self._length) + VALUE_BYTES * self.values + QUOTE_BYTES * self.quotes

    def add(self, piece: bytes) -> None:
        # Escaped backslashes and quotes become another escape, so that each quote that is left begins or ends a string.
        piece = (self._carried + piece).replace(rb"\\", rb"\n").replace(rb"\"", rb"\n")
        cut = piece.find(b"\\", -_LONGEST_ESCAPE)
        piece, self._carried = (piece, b"") if cut < 0 else (piece[:cut], piece[cut:])
        first, *others = piece.split(b'"')
        self.quotes += len(others)
        self._count(first)
        for stretch in others:
            self._settled += self._copies * self._length
            self.wide_bytes += self._length if self._copies == WIDE_COPIES else 0
            self._length = 0
            self._copies = PLAIN_COPIES
            self._is_in_string = not self._is_in_string
            self._count(stretch)

    def _count(self, stretch: bytes) -> None:
        if not self._is_in_string:
            self._settled += len(stretch)
            self.values += sum(map(stretch.count, (b",", b"[", b"{")))
            return
        self._length += len(stretch)
        if not stretch.isascii() or _WIDE_ESCAPE.search(stretch):
            self._copies = WIDE_COPIES
        elif b"\\" in stretch:
            self._copies = max(self._copies, ESCAPED_COPIES)

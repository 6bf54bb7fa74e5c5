"""About how much memory a reply takes on its way to the chat and the store."""

TEXT_COPIES = 6
"""A text is also in what the chat shows and in its pages, and a picture in it is cut out and decoded."""
DATA_COPIES = 3
"""An image is in base64, decoded, and copied by the database's driver."""
UNCOUNTED_BYTES = 240_000
"""Below this, a reply's memory is part of what it costs to run one."""


class TextFootprint:
    """Of a text that comes in pieces. Python stores every character of a string at the size of its widest."""

    def __init__(self) -> None:
        self.chars = 0
        self._width = 1

    @property
    def size(self) -> int:
        return TEXT_COPIES * self._width * self.chars

    def add(self, piece: str) -> None:
        self.chars += len(piece)
        if self._width < 4 and not piece.isascii():
            self._width = 4 if max(piece) > "\uffff" else 2

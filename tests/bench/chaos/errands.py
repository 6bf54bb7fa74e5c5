"""What the people, the clients and the model did, as each of them noted it. The judge compares this with the chats."""

import io
import itertools
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from PIL import Image

from tests.fakes.model import prose, words
from tests.fakes.platform import Place

IMAGE_WIDTHS = 200
ON_CALL = (1, 2)
"""The people who hold the role that the restricted tool needs."""


class Heard(NamedTuple):
    """A question as the model got it."""

    user: int | None
    edited: bool = False
    files: tuple[int, ...] = ()


@dataclass
class Errand:
    """One thing that a chat must come to show."""

    number: int
    kind: str
    bot: str
    place: Place
    user: int | None = None
    """None for an API client."""
    texts: list[list[str]] = field(default_factory=list)
    """The words to show, in order: those of each call of the model, or of each post."""
    complete: bool = False
    """No more is to be added to `texts`."""
    heard: Heard | None = None
    """In the latest call of the model."""
    files_in: tuple[int, ...] = ()
    files_out: dict[str, bytes] = field(default_factory=dict)
    edited_at: float | None = None
    edited_while_away: bool = False
    decision: str = ""
    decided_at: float = 0.0
    tool_succeeded: bool = False
    """The model was told so."""
    occurrence: "Errand | None" = None
    """What its schedule is to post."""
    optional: bool = False
    """The call that schedules it is not known to have taken effect."""
    in_company: bool = False
    """Somebody else in the chat was waiting for an answer when it was asked."""
    asked_at: float = field(default_factory=time.monotonic)
    steers: "Errand | None" = None
    was_steered: bool = False
    """Its follow-up took the place of its last call of the model."""
    shown_at: float | None = None
    """When a draft showed the last word of a question that was then deleted."""
    deleted_at: float | None = None
    deleted_while_away: bool = False
    read_again_at: float = 0.0
    """When the model first got it with a question that followed its deletion."""
    commands: int = 0
    """How many its asker sent in order to sign in or out."""
    faults: set[str] = field(default_factory=set)
    """What was wrong with the model's requests that held it."""

    @property
    def account(self):
        return f"{self.bot}/{self.user}"

    @property
    def words(self):
        return [word for text in self.texts for word in text]

    @property
    def asked(self):
        return Heard(self.user, self.edited_at is not None, self.files_in)


class Errands:
    def __init__(self):
        self.by_number, self._owners = {}, {}
        self._numbers = itertools.count(1)

    def add(self, *details, **more):
        errand = Errand(next(self._numbers), *details, **more)
        self.by_number[errand.number] = errand
        return errand

    def write(self, errand, paragraphs, position=0):
        """Gives the deltas of a text that replaces the errand's from `position` on. No two texts share a word."""
        self._owners[number := next(self._numbers)] = errand
        deltas = prose(20 * paragraphs, number)
        errand.texts[position:] = [words(deltas)]
        return deltas

    def owner(self, word):
        return self._owners[text_number(word)]

    def file_for(self, errand, *, image):
        """A file to send with its question. The content, and not the name, holds a number of its own."""
        errand.files_in += (number := next(self._numbers),)
        if not image:
            return "notes.txt", "text/plain", f"This is file{number}.\n".encode()
        rows, columns = divmod(number, IMAGE_WIDTHS)
        Image.new("RGB", (columns + 1, rows + 1), "teal").save(content := io.BytesIO(), "JPEG")
        return "photo.jpg", "image/jpeg", content.getvalue()


def text_number(word):
    return int(word[1:].partition("w")[0])


def files_in(text, images):
    """The numbers of the files whose content is here."""
    sizes = [Image.open(io.BytesIO(image)).size for image in images]
    numbers = [int(number) for number in re.findall(r"This is file(\d+)\.", text)]
    return tuple(sorted(numbers + [(height - 1) * IMAGE_WIDTHS + width - 1 for width, height in sizes]))


def file_out(errand):
    """The name and the text of the file that is to follow its text."""
    name, text = f"out{errand.number}.txt", f"This belongs to errand {errand.number}.\n"
    errand.files_out[name] = text.encode()
    return name, text

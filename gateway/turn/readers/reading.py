"""What a reader makes of one file."""

from dataclasses import dataclass

from channels.files import File


@dataclass(frozen=True, slots=True)
class Reading:
    text: str = ""
    images: tuple[File, ...] = ()
    notes: tuple[str, ...] = ()
    """What both the person and the model must be told, such as how much of a long document was read."""
    is_speech: bool = False
    """The text is what was heard in a recording."""


class Unreadable(Exception):
    """Its message is one line that names the file and tells the person why."""

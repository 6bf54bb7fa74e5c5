"""What a reader is asked, and what it makes of one file."""

from dataclasses import dataclass

from channels.files import File
from config.language import tr


@dataclass(frozen=True, slots=True)
class ReadRequest:
    file: File
    """Its media type is the kind that its bytes show."""
    max_chars: int
    takes_images: bool
    images_before: int = 0
    """How many images the files before it in an archive or a mail have given."""


@dataclass(frozen=True, slots=True)
class Reading:
    text: str = ""
    images: tuple[File, ...] = ()
    notes: tuple[str, ...] = ()
    """What both the person and the model must be told, such as how much of a long document was read."""
    is_speech: bool = False
    """The text is what was heard in a recording."""


class Unreadable(Exception):
    """Its message is one line that names the file and tells the person why. `cause` is for the owner only."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def unsupported(name: str) -> Unreadable:
    return Unreadable(
        tr("This is not supported: {name}. I can read text, images, documents, mail and ZIP archives.", name=name)
    )


def locked(name: str) -> Unreadable:
    return Unreadable(tr("{name} is protected by a password. Send a copy that has none.", name=name))

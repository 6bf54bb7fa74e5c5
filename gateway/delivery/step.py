"""One call to the platform, as the plan names it."""

from dataclasses import dataclass

from channels.abilities import ToolStatus
from channels.base import Content, Op
from channels.files import StoredFile

CREATING = ("send", "start_stream", "send_file")
"""The calls that make a new message."""


@dataclass(frozen=True, slots=True)
class TextStep:
    op: Op
    index: int
    """The message's place among those that hold the reply's text."""
    content: Content | None = None
    """What the message shows afterwards, where that is a whole page."""
    text: str = ""
    """What a stream gains."""
    tools: tuple[ToolStatus, ...] = ()
    final: bool = False
    """It writes the reply's final text."""
    digest: str = ""
    """Stands for the page in the record of a chat that can only be added to. The two fields below are for that too."""
    of_card: bool = False
    keeps: int | None = None
    """Set on a correction: how many of the pages that were sent still hold."""


@dataclass(frozen=True, slots=True)
class FileStep:
    op: Op
    key: str
    file: StoredFile | None = None
    """The file to send. A step that deletes one has only its key."""


Step = TextStep | FileStep


def file_key(file: StoredFile) -> str:
    return f"{file.blob}/{file.name}"

"""What is stored of a delivery: enough to find its messages again after a crash."""

from dataclasses import dataclass, replace
from typing import Literal

UploadState = Literal["sending", "sent", "too_large", "forbidden", "unsupported", "missing", "failed"]
"""`sending` means that a call was begun and may have taken effect. The last five say why a file will not be sent."""


@dataclass(frozen=True, slots=True)
class UnansweredSend:
    """A call that may have made a message, on a platform that does not recognise a repeated send."""

    op: Literal["send", "start_stream", "send_file"]
    nonce: str
    at: float
    """When it began, on the platform's clock."""
    fingerprint: str = ""
    """Stands for what it shows, where a stray copy can be known by that."""
    after: int = 0
    """Where ids are rising numbers, the highest that was known when it began."""


@dataclass(frozen=True, slots=True)
class SentFile:
    """What became of one of a reply's files."""

    key: str
    """Tells the reply's files apart."""
    state: UploadState
    message: str = ""
    """The id of the message that holds it, if the platform gave one."""
    unanswered: tuple[UnansweredSend, ...] = ()
    """The calls behind `sending`, where their copies can be searched for."""


@dataclass(frozen=True, slots=True)
class Appended:
    """What a chat that can only be added to has of a reply. Each message is known by a digest of its text."""

    pages: tuple[str, ...] = ()
    """The pages of text that have not been taken back, in order."""
    in_doubt: str = ""
    """A page that may have arrived after those."""
    card_parts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Progress:
    messages: tuple[str, ...] = ()
    """The ids of the messages that hold the text, in order."""
    streams: tuple[str, ...] = ()
    """Those of them that are open streams."""
    sends: int = 0
    """How many text messages were ever created. The next nonce follows from it."""
    sending: bool = False
    """A send was begun, and may have taken effect."""
    uploads: tuple[SentFile, ...] = ()
    appended: Appended = Appended()
    """Takes the place of `messages` where they cannot be edited. A new answer starts without it, below the old one."""
    max_pages: int | None = None
    """Where the delivery was stopped, if it was. A repair must know that after the job is gone."""
    unanswered: tuple[UnansweredSend, ...] = ()
    """The calls behind `sending`, oldest first."""
    looked_at: float = 0.0
    """When a first look found nothing of what is in doubt."""

    @property
    def all_messages(self) -> tuple[str, ...]:
        """The ids of those with text, and of those with a file."""
        return (*self.messages, *(upload.message for upload in self.uploads if upload.message))

    def for_new_answer(self) -> "Progress":
        """Where another delivery starts when it replaces this one's answer in the same messages.

        The old files get keys that match no file, so they are deleted, and the new ones come after the new text.
        """
        old_files = tuple(replace(old, key=f"replaced/{old.message}") for old in self.uploads if old.message)
        return Progress(self.messages, self.streams, uploads=old_files)

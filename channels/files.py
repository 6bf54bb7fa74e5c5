"""A file with its bytes, and a reference to one that is in the store."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class File:
    name: str
    content: bytes = field(repr=False)
    media_type: str = ""
    voice: bool = False
    """It is a spoken message, which a platform shows as a voice note where it can."""


@dataclass(frozen=True, slots=True)
class StoredFile:
    """What rows and long-lived objects hold in place of a file. Its bytes are loaded only while they are needed."""

    blob: str
    """The SHA-256 hash of its bytes, under which they are stored."""
    name: str
    media_type: str
    size: int
    voice: bool = False

"""A file with its bytes, and a reference to one that is in the store."""

import hashlib
import io
import mimetypes
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Self


@dataclass(frozen=True, slots=True, init=False)
class File:
    name: str
    content: bytes = field(repr=False)
    media_type: str = ""
    voice: bool = False
    """It is a spoken message, which a platform shows as a voice note where it can."""

    def __init__(self, name: str, content: bytes | str, media_type: str = "", voice: bool = False) -> None:
        """Text is encoded as UTF-8. A media type that is left out is guessed from the name."""
        guess = mimetypes.guess_type(f"file{PurePosixPath(name).suffix}")[0] or ""
        if isinstance(content, str):
            content = content.encode(errors="replace")
            guess = guess if is_text_type(guess) else "text/plain"
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "content", content)
        object.__setattr__(self, "media_type", media_type or guess)
        object.__setattr__(self, "voice", voice)


@dataclass(frozen=True, slots=True)
class StoredFile:
    """What rows and long-lived objects hold in place of a file. Its bytes are loaded only while they are needed."""

    blob: str
    """The SHA-256 hash of its bytes, under which they are stored."""
    name: str
    media_type: str
    size: int
    voice: bool = False

    @classmethod
    def of(cls, file: File) -> Self:
        return cls(hash_of(file.content), file.name, file.media_type, len(file.content), file.voice)


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_text_type(media_type: str) -> bool:
    return bool(re.fullmatch(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript)", media_type))


class UploadBody(io.BytesIO):
    """A file's content as a stream. aiohttp asks for the buffer to learn its size, and `BytesIO` would copy it then."""

    def getbuffer(self) -> memoryview:
        return memoryview(self.getvalue())

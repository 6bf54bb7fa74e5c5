"""The rules for a file that goes into a reply."""

import re
import unicodedata
from dataclasses import replace
from pathlib import PurePosixPath

from channels.files import File
from config.language import tr
from gateway.tools.errors import ToolError

MAX_FILE_BYTES = 25_000_000
MAX_STEM_BYTES = 100
MAX_SUFFIX_BYTES = 20
_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]+/[a-z0-9.+_-]+")


def checked(file: File) -> File:
    """Returns the file with a name and a media type that are safe in any header, or raises `ToolError`."""
    if not file.content:
        raise ToolError(tr("The file is empty."))
    if len(file.content) > MAX_FILE_BYTES:
        raise ToolError(tr("The file is larger than the limit of {limit} MB.", limit=MAX_FILE_BYTES // 1_000_000))
    media_type = file.media_type.partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        media_type = "application/octet-stream"
    return replace(file, name=safe_name(file.name), media_type=media_type)


def safe_name(name: str) -> str:
    """Drops any folders, and whatever a file system would refuse or a reader could not see."""
    name = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    # Category C holds the control characters, and the direction marks that can disguise an extension.
    name = "".join(character for character in name if not unicodedata.category(character).startswith("C"))
    name = re.sub(r'[<>:"|?*]', "_", " ".join(name.split()))
    path = PurePosixPath(name.rstrip(". ") or "file")
    return _shortened(path.stem, MAX_STEM_BYTES) + _shortened(path.suffix, MAX_SUFFIX_BYTES)


def _shortened(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")

"""The rules for a file that goes into a reply, and the built-in tool `send_file`."""

import re
import unicodedata
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from channels.files import File
from config.language import tr
from gateway.tools.context import ToolContext
from gateway.tools.errors import ToolError

MAX_FILE_BYTES = 25_000_000
MAX_STEM_BYTES = 100
MAX_SUFFIX_BYTES = 20
_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]+/[a-z0-9.+_-]+")


async def send_file(
    name: Annotated[str, Field(description="The file's name with its extension, such as report.csv.")],
    content: Annotated[str, Field(description="The whole text of the file. It is not a path or a URL.")],
    context: ToolContext,
) -> str:
    """Attach a text file that you write, such as code, CSV or Markdown, to your reply."""
    file = checked(File(name, content))
    await context.attach(file)
    return f"The file {file.name} is attached to your reply."


def checked(file: File) -> File:
    """Returns the file with a name and a media type that are safe in any header, or raises `ToolError`."""
    if not file.content:
        raise ToolError(tr("The file is empty."))
    if len(file.content) > MAX_FILE_BYTES:
        raise ToolError(tr("The file is larger than the limit of {limit} MB.", limit=MAX_FILE_BYTES // 1000000))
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

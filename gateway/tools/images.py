"""Prepares a tool's image for the model. A provider that cannot read an image refuses the whole request."""

import zlib
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Awaitable, Callable
from dataclasses import replace
from io import BytesIO

from channels.files import File, is_text_type
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from providers.messages import ImageContent

PrepareImage = Callable[[File], Awaitable[File]]
"""Makes an image into one that models take, or raises `ToolError` with the reason."""

MAX_BYTES = 3_750_000
"""In base64 this is 5 MB, which is Anthropic's limit."""
MAX_EDGE = 8000
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


async def image_for_model(part: File | ImageContent, prepare: PrepareImage) -> ImageContent | None:
    """Returns None for a file that is not an image, and for a drawing in text, such as SVG."""
    file = File("image", a2b_base64(part.data), part.media_type) if isinstance(part, ImageContent) else part
    if not file.media_type.startswith("image/") or is_text_type(file.media_type):
        return None
    if file.content.startswith(_PNG_SIGNATURE):
        file = replace(file, content=await in_thread(_without_damaged_metadata, file.content))
    file = await prepare(file)
    return ImageContent(b64encode(file.content).decode(), file.media_type)


async def unscaled_image(file: File) -> File:
    """Passes on an image that providers take as it is, under the type that its bytes show."""
    media_type, size = await in_thread(_header_of, file.content)
    if len(file.content) > MAX_BYTES or max(size) > MAX_EDGE:
        raise ToolError("It is too large.")
    return replace(file, media_type=media_type)


def _header_of(content: bytes) -> tuple[str, tuple[int, int]]:
    from PIL import Image

    try:
        image = Image.open(BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (OSError, Image.DecompressionBombError):
        raise ToolError("It is not a readable PNG, JPEG, GIF or WebP file.") from None
    # MPO is Pillow's name for the JPEG files of many cameras.
    return "image/jpeg" if image.format == "MPO" else f"image/{image.format}".lower(), image.size


def _without_damaged_metadata(png: bytes) -> bytes:
    """Browsers skip an optional chunk whose checksum is wrong, but Pillow refuses the image.

    The sample image of MCP's reference server has such a chunk.
    """
    kept = BytesIO()
    start = kept.write(_PNG_SIGNATURE)
    while start < len(png):
        # A chunk is its length, its name, its data and a checksum. An optional chunk's name begins in lower case.
        chunk = memoryview(png)[start : start + 12 + int.from_bytes(png[start : start + 4])]
        if not png[start + 4 : start + 5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.write(chunk)
        start += len(chunk)
    return kept.getvalue()

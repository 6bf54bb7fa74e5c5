"""A request's body whose images stay in the store until the moment at which each is written."""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from uuid import uuid4

from aiohttp import Payload
from aiohttp.abc import AbstractStreamWriter

from providers.messages import ImageContent

CHUNK_BYTES = 3 * 2**16
"""A multiple of three, so that the chunks' base64 can be joined."""
_MARK = f"stored-image-{uuid4().hex}-"
"""It is random, so that no text of a user's is taken for an image."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredImage(ImageContent):
    """Its `data` is only a mark, which a format puts where the base64 belongs."""

    size: int
    open: Callable[[], AbstractAsyncContextManager[bytes]]


def stored_image(
    hash: str, media_type: str, size: int, open: Callable[[], AbstractAsyncContextManager[bytes]]
) -> StoredImage:
    return StoredImage(f"{_MARK}{hash}", media_type, size=size, open=open)


class BodyWithImages(Payload):
    _autoclose = True

    def __init__(self, data: bytes, images: Iterable[StoredImage]) -> None:
        super().__init__(data, content_type="application/json")
        by_mark = {image.data.encode(): image for image in images}
        pieces = re.split(b"(%b)" % b"|".join(map(re.escape, by_mark)), data)
        self._parts = [by_mark.get(piece, piece) for piece in pieces]
        self._size = sum(len(part) if isinstance(part, bytes) else (part.size + 2) // 3 * 4 for part in self._parts)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("the body is never in memory as a whole")

    async def write(self, writer: AbstractStreamWriter) -> None:
        for part in self._parts:
            if isinstance(part, bytes):
                await writer.write(part)
            else:
                await _write_image(writer, part)


async def _write_image(writer: AbstractStreamWriter, image: StoredImage) -> None:
    async with image.open() as content:
        for start in range(0, len(content), CHUNK_BYTES):
            await writer.write(base64.b64encode(content[start : start + CHUNK_BYTES]))

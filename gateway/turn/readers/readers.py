"""Chooses the reader for a file."""

from collections.abc import Callable

from channels.files import File
from config.schema.root import Settings
from gateway.turn.readers.reading import Reading, Unreadable

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Readers:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings

    async def read(self, file: File, *, max_chars: int, takes_images: bool) -> Reading:
        """Raises `Unreadable`."""
        if file.media_type in IMAGE_TYPES:
            if not takes_images:
                raise Unreadable("Images are not supported by this model.")
            return Reading(images=(file,))
        if not file.media_type.startswith("text/"):
            raise Unreadable(f"This is not supported: {file.name}. I can read text, text files and images.")
        try:
            return Reading(file.content.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise Unreadable(f"{file.name} is not UTF-8 text. Save it as UTF-8 and send it again.") from None

    async def close(self) -> None:
        """It holds nothing."""

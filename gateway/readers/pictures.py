"""The pictures in an Office file that has no text, such as a document of pasted screenshots."""

from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

from channels.files import File
from gateway.readers.kinds import kind_of
from gateway.readers.reading import Request, Unreadable


def pictures_in(request: Request, folder: str) -> tuple[File, ...]:
    """Skips those that cannot be decoded. The caller says how many were left out."""
    from gateway.readers.images import MAX_IMAGES, fitted, opened

    if not request.takes_images:
        return ()
    pictures = []
    with ZipFile(BytesIO(request.file.content)) as archive:
        # Office numbers them as they appear, so image2 must sort before image10.
        paths = sorted((path for path in archive.namelist() if path.startswith(folder)), key=lambda p: (len(p), p))
        for path in paths[:MAX_IMAGES]:
            content = archive.read(path)
            with suppress(OSError, Unreadable):
                pictures.append(fitted(opened(File(path, content, kind_of(content))), path))
    return tuple(pictures)

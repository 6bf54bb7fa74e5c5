"""The worker process for images, documents and text. It imports a format's library when it first meets the format."""

from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

from config.language import joined, tr
from gateway.readers.kinds import OLE, PDF, ZIP
from gateway.readers.reading import Reading, Request, Unreadable, locked, unsupported
from gateway.readers.serving import serve

MAX_UNPACKED_BYTES = 200_000_000


def read(request: Request) -> Reading:
    reading: Reading = import_module(f"gateway.readers.{_module_for(request)}").read(request)
    if not (reading.text.strip() or reading.images):
        raise Unreadable(joined(" ", [tr("I found no text in {name}.", name=request.file.name), *reading.notes]))
    return reading


def _module_for(request: Request) -> str:
    kind = request.file.media_type
    if kind == ZIP:
        return _module_for_zip(request)
    if kind == OLE:
        return _module_for_ole(request)
    if kind == PDF:
        return "pdf"
    return "images" if kind.startswith("image/") else "text"


def _module_for_zip(request: Request) -> str:
    with ZipFile(BytesIO(request.file.content)) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
        unpacked = sum(member.file_size for member in archive.infolist())
    modules = {"word": "word", "xl": "sheets", "ppt": "slides"} if "[Content_Types].xml" in folders else {}
    module = next((module for folder, module in modules.items() if folder in folders), None)
    # An OpenDocument file begins with its media type, uncompressed.
    if b"opendocument.spreadsheet" in request.file.content[:200]:
        module = "sheets"
    if module is None:
        raise unsupported(request.file.name)
    if unpacked > MAX_UNPACKED_BYTES:
        name, limit = request.file.name, MAX_UNPACKED_BYTES / 1_000_000
        raise Unreadable(tr("{name} is too large: it unpacks to more than {limit:g} MB.", name=name, limit=limit))
    return module


def _module_for_ole(request: Request) -> str:
    from olefile import OleFileIO

    name = request.file.name
    with OleFileIO(BytesIO(request.file.content)) as container:
        if container.exists("Workbook") or container.exists("Book"):
            return "sheets"
        if container.exists("EncryptedPackage"):
            raise locked(name)
        if container.exists("WordDocument"):
            raise Unreadable(
                tr("{name} is in Word's old format. Save it as .docx or PDF and send it again.", name=name)
            )
        if container.exists("PowerPoint Document"):
            raise Unreadable(
                tr("{name} is in PowerPoint's old format. Save it as .pptx or PDF and send it again.", name=name)
            )
    raise unsupported(name)


if __name__ == "__main__":
    serve(read)

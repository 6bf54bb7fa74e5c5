"""Chooses the module that reads a file. A format's library is imported when the format is first met."""

from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

from channels.files import File
from config.language import joined, tr
from gateway.readers.kinds import MAIL, OLE, PDF, RTF, ZIP
from gateway.readers.reading import Reading, ReadRequest, Unreadable, locked, unsupported

MAX_UNPACKED_BYTES = 200_000_000
_OFFICE = "office.reader"


def read_with(module: str, request: ReadRequest) -> Reading:
    reading: Reading = import_module(f"gateway.readers.{module}").read(request)
    if not (reading.text.replace("\0", "").strip() or reading.images):
        raise Unreadable(joined(" ", [tr("I found no text in {name}.", name=request.file.name), *reading.notes]))
    return reading


def module_for(file: File) -> str:
    if file.media_type == ZIP:
        return _module_for_zip(file)
    if file.media_type == OLE:
        return _module_for_ole(file)
    return module_for_type(file.media_type)


def module_for_type(media_type: str) -> str:
    if media_type.startswith("image/"):
        return "images"
    if media_type.startswith("application/vnd."):
        return _OFFICE
    return {PDF: "pdf", RTF: _OFFICE, MAIL: "bundle"}.get(media_type, "text")


def _module_for_zip(file: File) -> str:
    from anydoc import format_from_bytes

    with ZipFile(BytesIO(file.content)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES / 1_000_000
        raise Unreadable(tr("{name} is too large: it unpacks to more than {limit:g} MB.", name=file.name, limit=limit))
    return _OFFICE if format_from_bytes(file.content) else "bundle"


def _module_for_ole(file: File) -> str:
    from olefile import OleFileIO

    with OleFileIO(BytesIO(file.content)) as container:
        if container.exists("EncryptedPackage") or container.exists("\tDRMContent"):
            raise locked(file.name)
        if any(map(container.exists, ("Workbook", "Book", "WordDocument", "PowerPoint Document"))):
            return _OFFICE
        if container.exists("__properties_version1.0"):
            return "bundle"
    raise unsupported(file.name)

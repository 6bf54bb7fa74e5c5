"""Prepares RTF and EPUB files, and tells what is lost of Office's binary formats, which cannot be prepared."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO

from olefile import OleFileIO

from config.language import tr
from gateway.readers.office.package import HIDDEN, RAISED, Package, Prepared
from gateway.readers.reading import ReadRequest

_RTF_WORDS = {
    b"v": b"\\b", b"super": b"\\i", b"nosupersub": b"\\i0", b"deleted": b"\\strike",
}  # fmt: skip
"""anydoc follows bold and italic through RTF's groups and styles. So they stand in for hidden and raised text."""
_RTF_WORD = re.compile(rb"\\\\|\\(b|i|%b)(?![a-zA-Z])(\d*)" % b"|".join(_RTF_WORDS))
_RTF_ASIDE = re.compile(rb"\{(?:\\\*)?\\(annotation|(?:head|foot)er[lrf]?)(?![a-zA-Z]) ?")
_RTF_NESTING = {
    rb"\\itap[2-9]\d*": rb"\\itap1",
    rb"\\nestcell(?![a-zA-Z]) ?": b" | ",
    rb"\{\\\*\\nesttableprops": rb"\\par{\\*\\skipped",
    rb"\{\\nonesttables": rb"{\\*\\skipped",
}
"""anydoc reads a table within a table out of order. So its rows become lines of the outer table's cell."""
_BOF, _SHEET, _ROW, _COLUMNS, _OBJECT = 0x809, 0x85, 0x208, 0x7D, 0x5D
_EOF = 0x0A
_VALUES = (0x06, 0xBD, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E)
_OBJECTS = {1: "drawing", 2: "drawing", 3: "drawing", 6: "text box", 8: "picture", 9: "drawing", 0x19: "comment"}


def prepare_rtf(request: ReadRequest) -> Prepared:
    def restyled(word: re.Match[bytes]) -> bytes:
        if not word[1]:
            return word[0]
        if word[1] in (b"b", b"i"):
            # This word changes nothing that is read.
            return b"\\expnd0"
        return _RTF_WORDS[word[1]] + word[2]

    def as_footnote(aside: re.Match[bytes]) -> bytes:
        return b"{\\footnote " + (b"Comment: " if aside[1] == b"annotation" else b"Header or footer: ")

    content = _RTF_ASIDE.sub(as_footnote, _RTF_WORD.sub(restyled, request.file.content))
    for word, flat in _RTF_NESTING.items():
        content = re.sub(word, flat, content)
    prepared = Prepared(content, bold=HIDDEN, italic=RAISED)
    prepared.unread["file"] = content.count(b"\\objdata")
    if re.search(rb"\\(revised|deleted)\b", request.file.content):
        prepared.notes.append(
            tr("{name} has tracked changes. Its insertions were read as ordinary text.", name=request.file.name)
        )
    return prepared


def prepare_epub(request: ReadRequest) -> Prepared:
    package = Package(request.file.content)
    for name in package.names:
        if name.endswith(("html", ".htm", ".xml")):
            raised = re.sub(rb"<sup(\s[^<>]*)?(?<!/)>", rb"\g<0>^", package.read(name))
            package.write(name, re.sub(rb"<sub(\s[^<>]*)?(?<!/)>", rb"\g<0>_", raised))
    return Prepared(package.packed())


def prepare_binary(request: ReadRequest) -> Prepared:
    note = tr(
        "In the format of {name}, I may miss comments, drawings, headers and what is hidden, raised or changed. "
        "If they matter, save it as .docx, .xlsx or .pptx.",
        name=request.file.name,
    )
    return Prepared(request.file.content, notes=[note])


def prepare_xls(request: ReadRequest) -> Prepared:
    """Counts what anydoc passes over, from the records that Microsoft's [MS-XLS] describes."""
    prepared = Prepared(request.file.content, row_numbers=_row_numbers(request.file.content))
    names = []
    for _, kind, data in _records(request.file.content):
        if kind == _SHEET and data[4] & 3:
            prepared.unread["hidden sheet"] += 1
        elif kind == _SHEET and data[5] == 0:
            # Before Excel 97, no byte of flags stood before the name.
            is_old = len(data) == 7 + data[6]
            name = data[7 if is_old else 8 :]
            names.append(name.decode("utf-16-le" if not is_old and data[7] & 1 else "latin-1", "replace"))
        elif kind == _BOF and data[2:4] == b"\x20\0":
            prepared.unread["chart"] += 1
        elif kind == _ROW and data[12] & 0x20:
            prepared.unread["hidden row"] += 1
        elif kind == _COLUMNS and data[8] & 1:
            first, last = struct.unpack_from("<HH", data)
            prepared.unread["hidden column"] += last - first + 1
        elif kind == _OBJECT and data[4] in _OBJECTS:
            prepared.unread[_OBJECTS[data[4]]] += 1
    prepared.preface = [f"Sheets: {', '.join(names)}"]
    return prepared


def _row_numbers(content: bytes) -> list[list[int]]:
    """For each visible sheet, the rows that anydoc gives: the visible ones, from its first value to its last."""
    sheets: dict[int, tuple[set[int], set[int]]] = {}
    begun: list[int] = []
    for offset, kind, data in _records(content):
        if kind == _SHEET and not data[4] & 3:
            sheets[int.from_bytes(data[:4], "little")] = set(), set()
        elif kind == _BOF:
            # A chart on a sheet has a beginning, values and an end of its own.
            begun.append(offset)
        elif kind == _EOF:
            del begun[-1:]
        elif begun and begun[-1] in sheets and (kind in _VALUES or (kind == _ROW and data[12] & 0x20)):
            filled, hidden = sheets[begun[-1]]
            (hidden if kind == _ROW else filled).add(int.from_bytes(data[:2], "little") + 1)
    return [
        [row for row in range(min(shown), max(shown) + 1) if row not in hidden]
        for filled, hidden in sheets.values()
        if (shown := filled - hidden)
    ]


def _records(content: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The offset, the kind and the data of each."""
    with OleFileIO(BytesIO(content)) as container:
        stream = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
    offset = 0
    while offset + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, offset)
        yield offset, kind, stream[offset + 4 : offset + 4 + size].ljust(0 if kind == _SHEET else 16, b"\0")
        offset += 4 + size

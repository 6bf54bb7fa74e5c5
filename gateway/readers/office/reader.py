"""Chooses how a file is prepared, has anydoc parse it, and says what was left out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import anydoc

from channels.files import File
from config.language import tr
from gateway.readers.excerpt import Part, excerpt, left_out
from gateway.readers.kinds import OLE, kind_of
from gateway.readers.office import opendocument, others, sheets, slides, word
from gateway.readers.office.blocks import Blocks
from gateway.readers.office.package import PLAIN, Package, Prepared, Sheet
from gateway.readers.reading import Reading, ReadRequest, Unreadable, locked, unsupported
from gateway.tools.readable import table_row

_PREPARERS: dict[str, Callable[[ReadRequest], Prepared]] = {
    "docx": word.prepare,
    "xlsx": sheets.prepare,
    "xls": others.prepare_xls,
    "pptx": slides.prepare,
    "odt": opendocument.prepare,
    "ods": opendocument.prepare,
    "odp": opendocument.prepare,
    "rtf": others.prepare_rtf,
    "epub": others.prepare_epub,
}
_SLIDE = re.compile(r"\[Slide (\d+)\]")
_NO_WORDS = re.compile(r"\[(Slide \d+|Picture: .*|Header or footer: .*)\]|\s")


def read(request: ReadRequest) -> Reading:
    name = request.file.name
    kind = anydoc.format_from_bytes(request.file.content)
    try:
        prepared = _PREPARERS.get(_variety(request.file, kind), others.prepare_binary)(request)
        document = anydoc.to_document(prepared.content, kind)
    except anydoc.EncryptedError:
        raise locked(name) from None
    except anydoc.UnsupportedError:
        raise unsupported(name) from None
    except anydoc.ResourceLimitError as error:
        raise Unreadable(tr("{name} is too large: reading it needs too much memory.", name=name), error.limit) from None
    blocks = Blocks(document, prepared, is_slides=kind in ("pptx", "ppt", "odp"))
    parts = _workbook(document, prepared, blocks) if prepared.sheets else _text(prepared, blocks)
    reading = excerpt(request, parts)
    notes = reading.notes
    if prepared.is_cut and not notes:
        notes = (tr("{name} is too long: only its beginning was read.", name=name),)
    if not _NO_WORDS.sub("", reading.text):
        reading = replace(reading, images=_pictures(request, document))
        prepared.unread["picture"] = max(0, prepared.unread["picture"] - len(reading.images))
    return replace(reading, notes=(*notes, *prepared.notes, *left_out(request, **prepared.unread)))


def _variety(file: File, kind: str | None) -> str:
    """anydoc has one name for all of Excel's formats."""
    if kind != "xlsx":
        return kind or ""
    if file.media_type == OLE:
        return "xls"
    return "xlsb" if Package(file.content).main("").endswith(".bin") else "xlsx"


def _text(prepared: Prepared, blocks: Blocks) -> Iterator[Part]:
    lines = [*prepared.preface, *blocks.all_lines()]
    slide_count = sum(bool(_SLIDE.fullmatch(line)) for line in lines)
    length = sum(len(line) + 1 for line in lines)
    place = tr("of more than {total:,}", total=length) if prepared.is_cut else tr("of about {total:,}", total=length)
    for line in lines:
        if slide := _SLIDE.fullmatch(line):
            place = tr("up to slide {number} of {total}", number=int(slide[1]), total=slide_count)
        yield line, place


def _workbook(document: anydoc.Document, prepared: Prepared, blocks: Blocks) -> Iterator[Part]:
    count = len(prepared.sheets)
    # Every name comes first, so that the model knows of the sheets that a cut leaves out.
    if count > 1:
        yield f"Sheets: {', '.join(sheet.name for sheet in prepared.sheets)}", tr("up to the names of its sheets")
    tables = [block.table for block in document.blocks if block.table]
    for number, (sheet, table) in enumerate(zip(prepared.sheets, tables, strict=True), 1):
        place = tr("sheet {number} of {total}, {name}", number=number, total=count, name=sheet.name)
        title = f"## Sheet: {sheet.name}" + (" (hidden)" if sheet.is_hidden else "")
        yield "\n".join([title, *sheet.remarks, _legend(sheet, prepared)]), tr("up to {sheet}", sheet=place)
        for index, row in enumerate(table.grid[1:], 1):
            label, *values = map(blocks.cell, row)
            values += [""] * (len(sheet.columns) - len(values))
            cells = []
            for column, value in zip(sheet.columns, values, strict=False):
                before, after = sheet.marks.get((index, column), PLAIN)
                cells.append(before + value + after)
            if line := table_row(cells):
                reached = int(label.partition(" ")[0])
                yield (
                    f"{label}: {line}",
                    tr(
                        "up to row {number:,} of {total:,} in {sheet}",
                        number=reached,
                        total=sheet.last_row,
                        sheet=place,
                    ),
                )


def _legend(sheet: Sheet, prepared: Prepared) -> str:
    if not sheet.columns:
        return "No cell was read." if prepared.is_cut else "Its cells are empty."
    if sheet.columns[-1] - sheet.columns[0] < len(sheet.columns):
        return f"Each line is a row's number, then its cells from column {sheets.column_name(sheet.columns[0])}."
    return (
        f"Each line is a row's number, then its cells in columns {', '.join(map(sheets.column_name, sheet.columns))}."
    )


def _pictures(request: ReadRequest, document: anydoc.Document) -> tuple[File, ...]:
    """Those of a file that has no text, such as a document of pasted screenshots. It skips what cannot be decoded."""
    from gateway.readers.images import MAX_IMAGES, fitted, opened

    pictures = []
    for asset in document.assets[: MAX_IMAGES - request.images_before] if request.takes_images else ():
        with suppress(OSError, Unreadable):
            name = f"picture{asset.id + 1}"
            pictures.append(fitted(opened(File(name, asset.data, kind_of(asset.data))), name))
    return tuple(pictures)

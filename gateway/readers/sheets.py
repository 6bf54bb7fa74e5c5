"""Reads a workbook, old or new, as the numbered rows of each sheet."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from config.language import tr
from gateway.readers.excerpt import Part, excerpt, left_out
from gateway.readers.kinds import ZIP
from gateway.readers.reading import Reading, Request, Unreadable, locked
from gateway.tools.readable import table_row

_WITHOUT_VALUE = re.compile(rb'</f>(?:<v ?/>|<v></v>)?</c>|t="e"')


def read(request: Request) -> Reading:
    try:
        with CalamineWorkbook.from_filelike(BytesIO(request.file.content)) as workbook:
            reading = excerpt(request, _parts(workbook))
    except PasswordError:
        raise locked(request.file.name) from None
    except CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        raise Unreadable(
            tr("{name} is too large: a sheet spans too many rows and columns.", name=request.file.name)
        ) from None
    return replace(reading, notes=reading.notes + _unread(request)) if request.file.media_type == ZIP else reading


def _parts(workbook: CalamineWorkbook) -> Iterator[Part]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    # Every name comes first, so that the model knows of the sheets that a cut leaves out.
    if len(sheets) > 1:
        yield f"Sheets: {', '.join(sheet.name for sheet in sheets)}", tr("up to the names of its sheets")
    for number, about in enumerate(sheets, 1):
        sheet = workbook.get_sheet_by_name(about.name)
        title = f"## Sheet: {about.name}" + ("" if about.visible == SheetVisibleEnum.Visible else " (hidden)")
        place = tr("sheet {number} of {total}, {name}", number=number, total=len(sheets), name=about.name)
        if sheet.start is None or sheet.end is None:
            yield f"{title}\nIt is empty.", tr("up to {sheet}", sheet=place)
            continue
        legend = f"Each line is a row's number, then its cells from column {_column_name(sheet.start[1])}."
        yield f"{title}\n{legend}", tr("up to {sheet}", sheet=place)
        for row_number, row in enumerate(sheet.iter_rows(), 1):
            if line := table_row([_shown(value) for value in row]):
                yield (
                    f"{row_number}: {line}",
                    tr(
                        "up to row {number:,} of {total:,} in {sheet}",
                        number=row_number,
                        total=sheet.end[0] + 1,
                        sheet=place,
                    ),
                )


def _shown(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            # Excel shows 15 digits, which hides the error in a sum such as 0.1 + 0.2.
            return f"{value:.15g}" if abs(value) < 1e15 else f"{value:.0f}"
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return str(value)


def _column_name(index: int) -> str:
    before, last = divmod(index, 26)
    return (_column_name(before - 1) if before else "") + chr(ord("A") + last)


def _unread(request: Request) -> tuple[str, ...]:
    """Notes on what the library passes over in silence."""
    with ZipFile(BytesIO(request.file.content)) as archive:
        names = archive.namelist()
        sheets = [name for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
        has_gaps = any(_WITHOUT_VALUE.search(archive.read(name)) for name in sheets)
    notes = left_out(
        request,
        picture=sum(name.startswith("xl/media/image") for name in names),
        chart=sum(name.startswith("xl/charts/chart") for name in names),
    )
    if has_gaps:
        notes += (
            tr(
                "Some formulas in {name} have an error or no saved result, and were read as empty.",
                name=request.file.name,
            ),
        )
    return notes

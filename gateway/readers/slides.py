"""Reads a PowerPoint file slide by slide, with its tables, the numbers of its charts and its speaker notes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from config.language import tr
from gateway.readers.excerpt import Part, excerpt, left_out
from gateway.readers.pictures import pictures_in
from gateway.readers.reading import Reading, Request
from gateway.tools.readable import table_row


def read(request: Request) -> Reading:
    unread = Counter[str]()
    reading = excerpt(request, _parts(Presentation(BytesIO(request.file.content)).slides, unread))
    images = () if reading.text else pictures_in(request, "ppt/media/")
    unread["picture"] = max(0, unread["picture"] - len(images))
    return replace(reading, images=images, notes=reading.notes + left_out(request, **unread))


def _parts(slides: Any, unread: Counter[str]) -> Iterator[Part]:
    for number, slide in enumerate(slides, 1):
        lines = list(_lines(slide.shapes, unread))
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes and notes.text.strip():
            lines.append(f"[Speaker notes: {notes.text.strip()}]")
        # A line break inside a paragraph comes as a vertical tab.
        if text := "\n".join(filter(None, lines)).replace("\v", "\n"):
            yield f"[Slide {number}]\n{text}", tr("up to slide {number} of {total}", number=number, total=len(slides))


def _lines(shapes: Iterable[Any], unread: Counter[str]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _lines(shape.shapes, unread)
        elif isinstance(shape, Picture):
            unread["picture"] += 1
        elif not isinstance(shape, GraphicFrame):
            yield shape.text_frame.text.strip() if shape.has_text_frame else ""
        elif shape.has_table:
            yield from (table_row([cell.text for cell in row.cells]) for row in shape.table.rows)
        elif shape.has_chart and (chart := _chart(shape.chart)):
            yield from chart
        else:
            unread["diagram"] += 1


def _chart(chart: Any) -> list[str]:
    """A chart as a table. One that has no categories, such as a scatter plot, gives nothing."""
    rows = []
    try:
        for plot in chart.plots:
            if not (categories := list(plot.categories)):
                return []
            rows.append(["", *categories])
            rows += [[each.name, *("" if v is None else f"{v:.15g}" for v in each.values)] for each in plot.series]
    except (ValueError, NotImplementedError):
        # The library does not know every type of chart, and the rest of the slides are still worth reading.
        return []
    title = chart.chart_title.text_frame.text if chart.has_title else ""
    return [f"[Chart: {title}]" if title else "[Chart]", *map(table_row, rows)]

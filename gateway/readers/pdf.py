"""Reads a PDF page by page: as text with its columns in line, or as an image where a page is a scan."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from channels.files import File
from config.language import tr
from gateway.readers.excerpt import Part, excerpt, left_out
from gateway.readers.images import MAX_EDGE, MAX_IMAGES, fitted
from gateway.readers.reading import Reading, Request, locked

MAX_PAGES = 1000
MAX_STAMP_CHARS = 200
"""A scanner may add this much text to a page that is otherwise one picture."""
MIN_PICTURE_SHARE = 0.01
"""Of a page's area. Anything smaller is an icon or an ornament."""
CHAR_WIDTH = 5.0
"""In points. Columns are lined up as if every character were this wide."""
MAX_COLUMN = 250


def read(request: Request) -> Reading:
    name = request.file.name
    try:
        document = pdfium.PdfDocument(request.file.content)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise locked(name) from None
        raise
    with closing(document):
        document.init_forms()
        pages = _Pages(request, document)
        reading = excerpt(request, pages.parts())
        notes = reading.notes
        if len(document) > MAX_PAGES and not notes:
            notes = (
                tr(
                    "Only the first {limit:,} of the {total:,} pages of {name} were read.",
                    limit=MAX_PAGES,
                    total=len(document),
                    name=name,
                ),
            )
    if pages.unseen:
        why = (
            tr("at most {limit} are read", limit=MAX_IMAGES)
            if request.takes_images
            else tr("this model does not take images")
        )
        notes += (
            tr(
                "Scanned pages of {name} were left out ({count} of them), because {why}.",
                name=name,
                count=pages.unseen,
                why=why,
            ),
        )
    return replace(reading, images=tuple(pages.scans), notes=notes + left_out(request, picture=pages.pictures))


class _Pages:
    def __init__(self, request: Request, document: pdfium.PdfDocument) -> None:
        self._request = request
        self._document = document
        self.scans: list[File] = []
        self.unseen = 0
        """The scanned pages that the model does not get."""
        self.pictures = 0
        """The pictures on pages that were read as text."""

    def parts(self) -> Iterator[Part]:
        count = len(self._document)
        for number in range(1, min(count, MAX_PAGES) + 1):
            with closing(self._document[number - 1]) as page:
                if text := self._read(page):
                    yield f"[Page {number}]\n{text}", tr("up to page {number} of {total}", number=number, total=count)

    def _read(self, page: pdfium.PdfPage) -> str:
        text = "\n".join((*_lines(page), *_annotations(self._document, page))).rstrip()
        shares = _picture_shares(page)
        if any(char.isalnum() for char in text):
            is_scan = sum(shares) > 0.5 and len(text) <= MAX_STAMP_CHARS
        else:
            is_scan = raw.FPDFPage_CountObjects(page) > 0
        if not is_scan:
            self.pictures += sum(share >= MIN_PICTURE_SHARE for share in shares)
            return text
        if not self._request.takes_images or len(self.scans) == MAX_IMAGES:
            self.unseen += 1
            return text
        image = page.render(scale=MAX_EDGE / max(page.get_size())).to_pil()
        self.scans.append(fitted(image, self._request.file.name))
        return f"[This page is image {len(self.scans)} of this file.]\n{text}".strip()


def _picture_shares(page: pdfium.PdfPage) -> list[float]:
    """How much of the page each of its pictures covers."""
    shares = []
    for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        box, container = picture.get_bounds(), picture.container
        # A picture inside a form object has that object's coordinates.
        while container:
            box, container = container.get_matrix().on_rect(*box), container.container
        left, bottom, right, top = box
        shares.append((right - left) * (top - bottom) / (page.get_width() * page.get_height()))
    return shares


def _lines(page: pdfium.PdfPage) -> Iterator[str]:
    with closing(page.get_textpage()) as text_page:
        # Taken one by one, the characters keep the indexes by which their positions are asked.
        text = "".join(chr(raw.FPDFText_GetUnicode(text_page, index)) for index in range(text_page.count_chars()))
        is_after_row = False
        # PDFium gives a hyphen at the end of a line as a control character, with no line break after it.
        for line in re.finditer(r"[^\r\n\x02]+\x02?", text):
            cells = _cells(text_page, line[0].replace("\x02", "-"), line.start())
            shown = _aligned(cells) if len(cells) > 1 or is_after_row else "".join(cell for _, cell in cells)
            is_after_row = len(cells) > 1
            # A character such as an emoji comes as two UTF-16 code units.
            yield shown.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _cells(text_page: pdfium.PdfTextPage, line: str, offset: int) -> list[tuple[float, str]]:
    """A PDF has no tables, only positions. A line is split at its wide gaps, and each part has its left edge."""
    cells: list[tuple[float, list[str]]] = []
    previous_right = None
    for word in re.finditer(r"\S+", line):
        left, bottom, _, top = text_page.get_charbox(offset + word.start(), loose=True)
        if previous_right is None or left - previous_right > 0.8 * (top - bottom):
            cells.append((left, []))
        cells[-1][1].append(word[0])
        previous_right = text_page.get_charbox(offset + word.end() - 1, loose=True)[2]
    return [(left, " ".join(words)) for left, words in cells]


def _aligned(cells: list[tuple[float, str]]) -> str:
    """Pads with spaces, so that a cell stays under its heading when the cells before it are empty."""
    line = ""
    for left, cell in cells:
        line = line.ljust(min(round(left / CHAR_WIDTH), MAX_COLUMN)) + cell + "  "
    return line.rstrip()


def _annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """What was filled into a form or added as a comment, which is not part of the page's text."""
    buffer = (raw.FPDF_WCHAR * 10_000)()

    def string(getter: Callable[..., int], *arguments: object) -> str:
        size = getter(*arguments, buffer, ctypes.sizeof(buffer))
        return bytes(buffer)[:size].decode("utf-16-le", "replace").rstrip("\0") if size <= ctypes.sizeof(buffer) else ""

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype == raw.FPDF_ANNOT_WIDGET and document.formenv:
            if value := string(raw.FPDFAnnot_GetFormFieldValue, document.formenv, annotation):
                yield f"[Field {string(raw.FPDFAnnot_GetFormFieldName, document.formenv, annotation)}: {value}]"
        elif subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and (
            comment := string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield f"[Comment: {comment}]"
        raw.FPDFPage_CloseAnnot(annotation)

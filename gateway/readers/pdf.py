"""Reads a PDF page by page: as text with its columns in line, and also as an image where the text may mislead."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from channels.files import File
from config.language import tr
from gateway.readers.excerpt import Part, excerpt, left_out
from gateway.readers.images import MAX_EDGE, MAX_IMAGES, fitted
from gateway.readers.pdf_shapes import PageShapes, bounds
from gateway.readers.pdf_text import PageText
from gateway.readers.reading import Reading, ReadRequest, locked

MAX_PAGES = 1000
MAX_STAMP_CHARS = 200
"""A scanner may add this much text to a page that is otherwise one picture."""
MIN_PICTURE_SHARE = 0.01
"""Of a page's area. Anything smaller is an icon or an ornament."""
MAX_NAMED_PAGES = 10
_DRAWN_ANNOTATIONS = (raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_SQUARE)


@dataclass(frozen=True, slots=True)
class _Page:
    number: int
    text: str
    is_scan: bool
    is_doubtful: bool
    """Its text may not say what a person sees, as when it is rotated or has drawings."""
    pictures: int
    covered_passages: int


def read(request: ReadRequest) -> Reading:
    name = request.file.name
    try:
        document = pdfium.PdfDocument(request.file.content)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise locked(name) from None
        raise
    with closing(document):
        document.init_forms()
        count = len(document)
        files = document.count_attachments()
        pages = list(_pages(document, request.max_chars))
        # A scan has nothing but its image, so scans come first.
        wanted = [page for page in pages if page.is_scan] + [page for page in pages if page.is_doubtful]
        room = MAX_IMAGES - request.images_before if request.takes_images else 0
        shown = sorted(page.number for page in wanted[:room])
        images = tuple(_image(document, number, name) for number in shown)
    reading = excerpt(request, _parts(request, pages, shown, count))
    notes = reading.notes
    if count > MAX_PAGES and not notes:
        notes = (
            tr(
                "Only the first {limit:,} of the {total:,} pages of {name} were read.",
                limit=MAX_PAGES,
                total=count,
                name=name,
            ),
        )
    notes += tuple(_unseen(request, wanted[room:]))
    notes += left_out(
        request,
        picture=sum(page.pictures for page in pages if page.number not in shown),
        file=files,
        **{"covered passage": sum(page.covered_passages for page in pages)},
    )
    return replace(reading, images=images, notes=notes)


def _pages(document: pdfium.PdfDocument, max_chars: int) -> Iterator[_Page]:
    for number in range(1, min(len(document), MAX_PAGES) + 1):
        with closing(document[number - 1]) as page:
            read = _read_page(document, page, number)
        yield read
        max_chars -= len(f"[Page {number}]\n{read.text}\n") if read.text else 0
        if max_chars < -1:
            return


def _read_page(document: pdfium.PdfDocument, page: pdfium.PdfPage, number: int) -> _Page:
    is_rotated = page.get_rotation() != 0
    with closing(page.get_textpage()) as text_page:
        shapes = PageShapes(page, text_page)
        content = PageText(text_page, page.get_bbox(), shapes.covers if shapes.bars else None)
        text = "\n".join((*content.lines(), *_annotations(document, page))).rstrip()
    shares = _picture_shares(page)
    if any(char.isalnum() for char in text):
        is_scan = sum(shares) > 0.5 and len(text) <= MAX_STAMP_CHARS
    else:
        is_scan = raw.FPDFPage_CountObjects(page) > 0
    is_doubtful = (
        is_rotated
        or content.is_turned
        or content.is_right_to_left
        or content.has_raised_text
        or content.is_out_of_order
        or content.has_misnamed_glyphs
        or shapes.has_drawing
        or _has_drawn_annotation(page)
    )
    pictures = 0 if is_scan else sum(share >= MIN_PICTURE_SHARE for share in shares)
    return _Page(number, text, is_scan, is_doubtful and bool(text) and not is_scan, pictures, content.covered_passages)


def _parts(request: ReadRequest, pages: list[_Page], shown: list[int], count: int) -> Iterator[Part]:
    for page in pages:
        lines = [page.text] if page.text else []
        if page.number in shown:
            image = request.images_before + shown.index(page.number) + 1
            advice = " Where it differs from the text below, trust the image." if page.is_doubtful else ""
            lines.insert(0, f"[This page is image {image} of this file.{advice}]")
        if lines:
            place = tr("up to page {number} of {total}", number=page.number, total=count)
            yield "\n".join([f"[Page {page.number}]", *lines]), place


def _image(document: pdfium.PdfDocument, number: int, name: str) -> File:
    with closing(document[number - 1]) as page:
        return fitted(page.render(scale=MAX_EDGE / max(page.get_size())).to_pil(), name)


def _unseen(request: ReadRequest, pages: list[_Page]) -> Iterator[str]:
    """Notes on the pages whose images the model needs and does not get."""
    name = request.file.name
    why = (
        tr("at most {limit} are read", limit=MAX_IMAGES)
        if request.takes_images
        else tr("this model does not take images")
    )
    if scans := sum(page.is_scan for page in pages):
        yield tr(
            "Scanned pages of {name} were left out ({count} of them), because {why}.", name=name, count=scans, why=why
        )
    if numbers := [str(page.number) for page in pages if page.is_doubtful]:
        yield tr(
            "Some pages of {name} may be misread ({pages}). They need their images, which were left out because {why}.",
            name=name,
            pages=", ".join(numbers[:MAX_NAMED_PAGES]) + (", …" if len(numbers) > MAX_NAMED_PAGES else ""),
            why=why,
        )


def _picture_shares(page: pdfium.PdfPage) -> list[float]:
    """How much of the page each of its pictures covers."""
    boxes = map(bounds, page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]))
    area = page.get_width() * page.get_height()
    return [(right - left) * (top - bottom) / area for left, bottom, right, top in boxes]


def _has_drawn_annotation(page: pdfium.PdfPage) -> bool:
    subtypes = set()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtypes.add(raw.FPDFAnnot_GetSubtype(annotation))
        raw.FPDFPage_CloseAnnot(annotation)
    return not subtypes.isdisjoint(_DRAWN_ANNOTATIONS)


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

"""Files that people send."""

import zipfile
from functools import cache, partial
from io import BytesIO

import docx
import xlsxwriter
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from gateway.byte_budget import MB
from gateway.readers import bundle, formats, images, text
from gateway.readers.office import sheets, word
from tests.bench.limits.trial import ANSWER, together


async def sent(trial, name, content, expected=None, *, people=1, read=""):
    """With nothing `expected`, the chat is to show the answer and no note. The model is to get what is in `read`."""

    async def send():
        seen = await trial.ask(file=(name, "application/octet-stream", content))
        return read not in seen.asked or (expected not in seen.shown if expected else seen.shown.strip() != ANSWER)

    return await together(*(send() for _ in range(people)))


def largest_images(trial, people):
    return sent(trial, "a.png", image(7200, "PNG"), people=people)


@cache
def image(edge, format, frames=1):
    first = Image.new("RGB" if format == "JPEG" else "RGBA", (edge, edge), "teal")
    more = {"save_all": True, "append_images": [first] * (frames - 1)} if frames > 1 else {}
    first.save(buffer := BytesIO(), format, compress_level=1, method=0, **more)
    return buffer.getvalue()


def pdf(pages):
    canvas = Canvas(buffer := BytesIO())
    for _ in range(pages):
        canvas.drawString(72, 720, "page")
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def word_file(*, paragraphs=0, unpacked=0):
    """An empty paragraph is one element. Pictures that nothing shows bring the file to its `unpacked` size."""
    document = docx.Document()
    last = document.add_paragraph("word")._p
    for _ in range(paragraphs):
        last.addnext(last.makeelement(last.tag))
    document.add_paragraph("the end")
    document.save(buffer := BytesIO())
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        missing = unpacked - sum(each.file_size for each in archive.infolist())
        for start in range(0, missing, MB):
            archive.writestr(f"word/media/{start}.png", bytes(min(MB, missing - start)))
    return buffer.getvalue()


def workbook(cells):
    with xlsxwriter.Workbook(buffer := BytesIO()) as book:
        sheet = book.add_worksheet()
        for cell in range(cells):
            sheet.write(*divmod(cell, 100), 1)
    return buffer.getvalue()


def archive(count=1, depth=1):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as packed:
        for number in range(count):
            packed.writestr(
                f"{number}.txt" if depth == 1 else "a.zip", "inmost" if depth == 1 else archive(1, depth - 1)
            )
    return buffer.getvalue()


def page(length):
    return b"<html><p>words".ljust(length)


def inputs(trial):
    send, unpacked = partial(sent, trial), formats.MAX_UNPACKED_BYTES
    return {
        "two PNG files of 52 megapixels": lambda: largest_images(trial, people=2),
        "a PNG file of 53 megapixels": lambda: send("a.png", image(7300, "PNG"), "52 megapixels"),
        "a JPEG file of 100 megapixels": lambda: send("a.jpg", image(10_000, "JPEG")),
        "a WebP file that needs too much memory": lambda: send("a.webp", image(7200, "WEBP"), "270 MB"),
        "a TIFF file of 10 pages": lambda: send("a.tiff", image(100, "TIFF", images.MAX_IMAGES)),
        "a TIFF file of 11 pages": lambda: send("a.tiff", image(100, "TIFF", images.MAX_IMAGES + 1), "first 10"),
        "ten text files of 10 MB": lambda: send("a.txt", b"some words" * MB, "only its first", people=10),
        "a text file of one byte more": lambda: send("a.txt", b"some words" * MB + b".", "10 MB"),
        "a PDF of 1,000 pages": lambda: send("a.pdf", pdf(1000)),
        "a PDF of 1,001 pages": lambda: send("a.pdf", pdf(1001), "1,001"),
        "a page of 50,000 characters": lambda: send("a.html", page(text.MAX_SOURCE_CHARS), read="<html>"),
        "a page of one character more": lambda: send("a.html", page(text.MAX_SOURCE_CHARS + 1), "without its markup"),
        "a Word file that unpacks to 50 MB": lambda: send("a.docx", word_file(unpacked=50 * MB), read="the end"),
        # The limit on memory comes first.
        "a Word file that unpacks to 200 MB": lambda: send("a.docx", word_file(unpacked=unpacked), "270 MB"),
        "a Word file that unpacks to more": lambda: send("a.docx", word_file(unpacked=unpacked + 1), "200 MB"),
        "a Word file of 200,000 elements": lambda: send(
            "a.docx", word_file(paragraphs=word.MAX_ELEMENTS - 20), read="the end"
        ),
        "a Word file of more elements": lambda: send("a.docx", word_file(paragraphs=word.MAX_ELEMENTS), "too long"),
        # With the default `history_tokens` the limit on the text comes first.
        "a workbook of 100,000 cells": lambda: send("a.xlsx", workbook(sheets.MAX_CELLS), "too long"),
        "a workbook of one cell more": lambda: send("a.xlsx", workbook(sheets.MAX_CELLS + 1), "too long"),
        "an archive of 200 files": lambda: send("a.zip", archive(bundle.MAX_FILES), read="199.txt"),
        "an archive of 201 files": lambda: send("a.zip", archive(bundle.MAX_FILES + 1), "1 enclosed file"),
        "an archive that is 3 deep": lambda: send("a.zip", archive(depth=bundle.MAX_DEPTH), read="inmost"),
        "an archive that is 4 deep": lambda: send("a.zip", archive(depth=bundle.MAX_DEPTH + 1), "1 enclosed file"),
    }

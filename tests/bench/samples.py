"""Files as people send them. Each maker takes a size and gives (name, media type, bytes)."""

import random
from io import BytesIO

import docx
import xlsxwriter
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from tests.bench.knowledge import documents

OFFICE = "application/vnd.openxmlformats-officedocument"


def pages_of(count):
    """Each has 500 words."""
    return list(documents(count, random.Random(count)))


def text(pages):
    return "notes.txt", "text/plain", "\n\n".join(pages_of(pages)).encode()


def pdf(pages):
    canvas = Canvas(buffer := BytesIO())
    for page in pages_of(pages):
        words = page.split()
        for line, start in enumerate(range(0, len(words), 12)):
            canvas.drawString(50, 800 - 16 * line, " ".join(words[start : start + 12]))
        canvas.showPage()
    canvas.save()
    return "report.pdf", "application/pdf", buffer.getvalue()


def word(pages):
    document = docx.Document()
    for paragraph in "\n\n".join(pages_of(pages)).split("\n\n"):
        document.add_paragraph(paragraph)
    document.save(buffer := BytesIO())
    return "letter.docx", f"{OFFICE}.wordprocessingml.document", buffer.getvalue()


def workbook(rows):
    with xlsxwriter.Workbook(buffer := BytesIO()) as book:
        sheet = book.add_worksheet()
        for row in range(rows):
            sheet.write_row(row, 0, [f"item {row}", row, row * 1.5, "open"])
    return "stock.xlsx", f"{OFFICE}.spreadsheetml.sheet", buffer.getvalue()


def photo(megapixels):
    width = int((megapixels * 10**6 * 4 / 3) ** 0.5)
    noise = Image.frombytes("RGB", (400, 300), random.Random(1).randbytes(360_000))
    noise.resize((width, width * 3 // 4)).save(buffer := BytesIO(), "JPEG")
    return "photo.jpg", "image/jpeg", buffer.getvalue()

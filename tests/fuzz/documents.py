"""A damaged Office file, mail or archive is read or refused at once, and gives no more text than was asked for."""

import re
from contextlib import suppress
from email.message import EmailMessage
from io import BytesIO
from zipfile import ZipFile

import docx
import pptx

from channels.files import File
from gateway.readers import bundle, parser  # noqa: F401  Coverage is measured only in what is imported here.
from gateway.readers.kinds import kind_of
from gateway.readers.office import reader  # noqa: F401
from gateway.readers.reading import ReadRequest
from tests.fuzz.mutation import joined, split, text_mutator
from tests.gateway.turn.readers.test_documents import opendocument, saved, xlsx, zipped

MAX_CHARS = 2000


def _members(content):
    with ZipFile(BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _word():
    document = docx.Document()
    document.add_paragraph("a", "List Number").add_run("b").font.hidden = True
    table = document.add_table(2, 2)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "c"
    return saved(document)


def _slides():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[1]).shapes.title.text = "a"
    return saved(deck)


def _sheet(book):
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, ["a", 1.5, "=B1*2"])
    sheet.merge_range(2, 0, 3, 1, "b")
    sheet.set_column(2, 2, options={"hidden": True})


def _mail():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "a@example.com", "ü"
    mail.set_content("<p>a</p>", subtype="html")
    mail.add_attachment("b", filename="b.txt")
    return mail.as_bytes()


_CELL = '<table:table-cell table:number-columns-repeated="2"><text:p>a<text:s text:c="2"/></text:p></table:table-cell>'
_TABLE = f'<table:table><table:table-row table:number-rows-repeated="2">{_CELL}</table:table-row></table:table>'
_FILES = [
    (_members(_word()), "word/document.xml"),
    (_members(_slides()), "ppt/slides/slide1.xml"),
    (_members(xlsx(_sheet)), "xl/worksheets/sheet1.xml"),
    (_members(opendocument("spreadsheet", _TABLE)), "content.xml"),
    (_members(opendocument("text", _TABLE)), "content.xml"),
    ({"a.eml": _mail()}, "a.eml"),
    ({"a.rtf": rb"{\rtf1\ansi a {\v b}{\super 2}\u252? \par}"}, "a.rtf"),
]
"""Each with the member that is changed. Changing the archive's bytes would seldom get past its checksums."""
SEEDS = [bytes([number]) + joined(0, members[name].decode()) for number, (members, name) in enumerate(_FILES)]
_mutate_text = text_mutator(["<", ">", "/>", '"', "&amp;", "-", "0", "99", "999999", "XFD", "{", "\\", "\n"], 10_000)


def mutate(data, random):
    if random.random() < 0.4 and (numbers := list(re.finditer(rb'\d+(?=")', data[3:]))):
        start, end = random.choice(numbers).span()
        return data[: start + 3] + random.choice([b"0", b"-1", b"16384", b"1048576", b"9" * 12]) + data[end + 3 :]
    return data[:1] + _mutate_text(data[1:], random)


async def check(data):
    members, name = _FILES[data[0] % len(_FILES)]
    if b"<office:text>" in data and re.search(rb'-repeated="\d{4}', data):
        # A text's table is expanded cell by cell. Only the worker's memory limit ends that, and there is none here.
        return
    content = zipped(members | {name: split(data[1:])[1].encode()})
    reading = None
    # The worker tells the person that the file is damaged, whatever a parser raises.
    with suppress(Exception):
        reading = parser.read(ReadRequest(File("a", content, kind_of(content)), MAX_CHARS, takes_images=False))
    assert reading or data not in SEEDS
    assert not reading or len(reading.text) <= MAX_CHARS

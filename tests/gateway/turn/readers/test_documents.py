import datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pptx
import pytest
import xlsxwriter
import xlwt
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from gateway.readers.reading import Unreadable

pytestmark = pytest.mark.asyncio(loop_scope="module")
TABLE = [["Item", "Debit", "Credit"], ["Rent", "900", ""], ["Salary", "", "2100"]]
TABLE_TEXT = "Item | Debit | Credit\nRent | 900\nSalary |  | 2100"


def saved(document, *arguments):
    document.save(buffer := BytesIO(), *arguments)
    return buffer.getvalue()


def picture():
    return BytesIO(saved(Image.new("RGB", (40, 40), "red"), "PNG"))


def pdf(*pages, **options):
    """A page is its text, or a function that draws it."""
    canvas = Canvas(None, **options)
    for page in pages:
        page(canvas) if callable(page) else canvas.drawString(50, 700, page)
        canvas.showPage()
    return canvas.getpdfdata()


def scan(canvas):
    canvas.drawImage(ImageReader(picture()), 0, 0, 595, 842)
    canvas.drawString(400, 10, "Scanned with a phone")


def xlsx(fill):
    with xlsxwriter.Workbook(buffer := BytesIO(), {"in_memory": True}) as book:
        fill(book)
    return buffer.getvalue()


def ole(stream):
    """An old Office container whose one stream has this name."""
    book = xlwt.Workbook()
    book.add_sheet("a")
    content, name = saved(book), f"{stream}\0".encode("utf-16-le")
    entry = content.rindex("Workbook".encode("utf-16-le"))
    return content[:entry] + name.ljust(64, b"\0") + len(name).to_bytes(2, "little") + content[entry + 66 :]


def zipped(members):
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


async def test_a_pdf_table_keeps_each_cell_under_its_heading(read):
    def table(canvas):
        for y, row in enumerate(TABLE):
            for x, cell in enumerate(row):
                canvas.drawString(50 + 150 * x, 700 - 20 * y, cell)

    reading = await read("a", pdf("Grüße from the first page", table))
    first, words, second, head, rent, salary = reading.text.splitlines()
    assert (first, words, second) == ("[Page 1]", "Grüße from the first page", "[Page 2]")
    assert (rent.index("900"), salary.index("2100")) == (head.index("Debit"), head.index("Credit"))
    assert not reading.images + reading.notes


async def test_a_pdf_gives_its_filled_fields_and_comments_and_counts_its_pictures(read):
    def form(canvas):
        canvas.drawString(50, 700, "Application")
        canvas.acroForm.textfield(name="Surname", value="Okafor")
        canvas.textAnnotation("Check this", Rect=(0, 0, 20, 20))
        canvas.drawImage(ImageReader(picture()), 0, 0, 300, 300)

    reading = await read("a.pdf", pdf(form))
    assert reading.text.endswith("Application\n[Field Surname: Okafor]\n[Comment: Check this]")
    assert reading.notes == ("Left out of a.pdf: 1 picture.",)


async def test_a_scanned_page_goes_as_an_image_and_a_blank_one_does_not(read):
    reading = await read("a.pdf", pdf("Cover", scan, ""))
    (image,) = reading.images
    assert Image.open(BytesIO(image.content)).getpixel((500, 500)) == (255, 0, 0)
    assert "[Page 2]\n[This page is image 1 of this file.]" in reading.text


async def test_scans_that_the_model_does_not_get_are_counted(read):
    reading = await read("a.pdf", pdf(*[scan] * 12))
    assert len(reading.images) == 10
    assert "(2 of them), because at most 10 are read" in reading.notes[0]
    reading = await read("a.pdf", pdf("Cover", scan), takes_images=False)
    assert not reading.images
    assert "this model does not take images" in reading.notes[0]


async def test_a_long_pdf_says_how_far_it_was_read(read):
    content = pdf(*["Some words"] * 1001)
    assert "(up to page 3 of 1001)" in (await read("a.pdf", content, max_chars=50)).notes[0]
    assert (await read("a.pdf", content)).notes == ("Only the first 1,000 of the 1,001 pages of a.pdf were read.",)


async def test_a_word_document_gives_its_headings_tables_margins_and_comments(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    document.add_heading("Accounts", 1)
    document.add_comment(document.add_paragraph().add_run("Due in May."), "Or June?")
    table = document.add_table(3, 3)
    for y, row in enumerate(TABLE):
        for x, cell in enumerate(row):
            table.cell(y, x).text = cell
    document.add_picture(picture())
    reading = await read("a.docx", saved(document))
    assert reading.text.startswith("[Header or footer: Acme Ltd]\n# Accounts\nDue in May.")
    assert TABLE_TEXT in reading.text
    assert "Or June?" in reading.text
    assert reading.notes == ("Left out of a.docx: 1 picture.",)


async def test_a_long_word_document_is_cut(read):
    document = docx.Document()
    for number in range(100):
        document.add_paragraph(f"Clause {number:03}")
    reading = await read("a.docx", saved(document), max_chars=110)
    assert reading.text.endswith("Clause 009")
    assert reading.notes == ("a.docx is too long: only its first 109 characters were read (of about 1,000).",)


async def test_a_document_of_screenshots_gives_them(read):
    document = docx.Document()
    document.add_picture(picture())
    reading = await read("a.docx", saved(document))
    assert (len(reading.images), reading.notes) == (1, ())


async def test_old_and_new_workbooks_give_the_same_sheets_rows_and_dates(read):
    cells = [
        (1, 1, "Sales in 2024", "General"),
        (3, 1, datetime.date(2024, 2, 1), "dd/mm/yyyy"),
        (3, 3, 0.1 + 0.2, "General"),
        (4, 1, datetime.datetime(2024, 2, 1, 9, 30), "dd/mm/yyyy hh:mm"),
        (4, 2, 1.5, "[h]:mm:ss"),
        (4, 3, 4111111111111111, "0"),
        (4, 4, True, "General"),
    ]

    def fill(book):
        sheet = book.add_worksheet("Sales")
        for row, column, value, style in cells:
            sheet.write(row, column, value, book.add_format({"num_format": style}))
        book.add_worksheet("Spare").hide()

    old = xlwt.Workbook()
    sheet = old.add_sheet("Sales")
    for row, column, value, style in cells:
        sheet.write(row, column, value, xlwt.easyxf(num_format_str=style))
    old.add_sheet("Spare").visibility = 1
    for content in (xlsx(fill), saved(old)):
        assert (await read("a", content)).text.splitlines() == [
            "Sheets: Sales, Spare",
            "## Sheet: Sales",
            "Each line is a row's number, then its cells from column B.",
            "2: Sales in 2024",
            "4: 2024-02-01 |  | 0.3",
            "5: 2024-02-01 09:30:00 | 36:00:00 | 4111111111111111 | TRUE",
            "## Sheet: Spare (hidden)",
            "It is empty.",
        ]


async def test_a_workbook_says_what_was_not_read(read):
    def fill(book):
        sheet = book.add_worksheet("Log")
        sheet.write_column(0, 0, range(500))
        sheet.write_formula(0, 1, "=1/0", value="#DIV/0!")

    cut, formulas = (await read("a.xlsx", xlsx(fill), max_chars=200)).notes
    assert "of 500 in sheet 1 of 1, Log" in cut
    assert "have an error or no saved result" in formulas


async def test_slides_give_their_groups_tables_charts_and_notes(read):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Budget"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "In a group"
    table = slide.shapes.add_table(3, 3, 0, 0, 90, 90).table
    for y, row in enumerate(TABLE):
        for x, cell in enumerate(row):
            table.cell(y, x).text = cell
    numbers = CategoryChartData()
    numbers.categories = ["May", "June"]
    numbers.add_series("Costs", [3, 4.5])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, numbers)
    slide.shapes.add_picture(picture(), 0, 0)
    slide.notes_slide.notes_text_frame.text = "Smile"
    reading = await read("a.pptx", saved(deck))
    chart = "[Chart]\n | May | June\nCosts | 3 | 4.5"
    assert reading.text == f"[Slide 1]\nBudget\nIn a group\n{TABLE_TEXT}\n{chart}\n[Speaker notes: Smile]"
    assert reading.notes == ("Left out of a.pptx: 1 picture.",)


def far_apart(book):
    sheet = book.add_worksheet()
    sheet.write("A1", 1)
    sheet.write("XFD1048576", 2)


REFUSED = {
    "locked-pdf": (lambda: pdf("Secret", encrypt="password"), "protected by a password"),
    "locked-office": (lambda: ole("EncryptedPackage"), "protected by a password"),
    "old-word": (lambda: ole("WordDocument"), "Save it as .docx"),
    "old-slides": (lambda: ole("PowerPoint Document"), "Save it as .pptx"),
    "half-a-pdf": (lambda: pdf("Words")[:300], "damaged"),
    "half-a-docx": (lambda: saved(docx.Document())[:5000], "damaged"),
    "blank-pdf": (lambda: pdf(""), "no text"),
    "archive": (lambda: zipped({"word/list.txt": "a"}), "not supported"),
    "unpacks": (lambda: zipped({"[Content_Types].xml": "", "word/a": bytes(200_000_001)}), "more than 200 MB"),
    "vast-sheet": (lambda: xlsx(far_apart), "too many rows and columns"),
}


@pytest.mark.parametrize("case", REFUSED)
async def test_a_bad_file_gets_one_line_and_the_next_is_read(read, case):
    make, reason = REFUSED[case]
    with pytest.raises(Unreadable, match=reason) as raised:
        await read("report", make())
    assert "report" in str(raised.value)
    assert (await read("next", b"fine")).text == "fine"

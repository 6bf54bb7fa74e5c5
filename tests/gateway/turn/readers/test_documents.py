import datetime
import struct
from email.message import EmailMessage
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pptx
import pytest
import xlsxwriter
import xlwt
from docx.oxml import parse_xml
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


@pytest.mark.parametrize(("is_on", "shown"), [(True, "For Acme"), (False, "[hidden: For Acme]")])
async def test_a_first_page_header_that_is_switched_off_is_marked(read, is_on, shown):
    document = docx.Document()
    document.add_paragraph("Offer")
    document.sections[0].first_page_header.add_paragraph("For Acme")
    document.sections[0].different_first_page_header_footer = is_on
    assert (await read("a.docx", saved(document))).text == f"[Header or footer: {shown}]\nOffer"


async def test_a_long_word_document_is_cut(read):
    document = docx.Document()
    for number in range(100):
        document.add_paragraph(f"Clause {number:03}")
    reading = await read("a.docx", saved(document), max_chars=110)
    assert reading.text.endswith("Clause 009")
    assert reading.notes == ("a.docx is too long: only its first 109 characters were read (of more than 242).",)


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
        (4, 3, 1200, '"€"#,##0'),
        (4, 4, 1.5, "0%"),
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
    assert (await read("a", xlsx(fill))).text.splitlines() == [
        "Sheets: Sales, Spare",
        "## Sheet: Sales",
        "Each line is a row's number, then its cells from column B.",
        "2: Sales in 2024",
        "4: 2024-02-01 |  | 0.3",
        "5: 2024-02-01 09:30:00 | 36:00:00 | €1,200 | 150%",
        "## Sheet: Spare (hidden)",
        "Its cells are empty.",
    ]
    reading = await read("a", saved(old))
    assert reading.text.splitlines() == [
        "Sheets: Sales",
        "Each line is a row's number, then its cells.",
        "2: Sales in 2024",
        "4: 2024-02-01 |  | 0.3",
        "5: 2024-02-01 09:30:00 | 36:00:00 | €1,200 | 150%",
    ]
    assert reading.notes == ("Left out of a: 1 hidden sheet.",)


async def test_a_workbook_says_what_was_not_read(read):
    def fill(book):
        sheet = book.add_worksheet("Log")
        sheet.write_column(0, 0, range(500))
        sheet.write_formula(0, 1, "=1/0", value="#DIV/0!")
        sheet.write_formula(0, 2, "=A1", value="")
        dollars = book.add_format({"num_format": "$0"})
        sheet.conditional_format("A1:A9", {"type": "cell", "criteria": ">", "value": 5, "format": dollars})

    reading = await read("a.xlsx", xlsx(fill), max_chars=200)
    assert "1: 0 | #DIV/0! | [formula with no saved result]" in reading.text
    cut, formulas, formats = reading.notes
    assert "conditional format" in formats
    assert "of 500 in sheet 1 of 1, Log" in cut
    assert "no saved result" in formulas


async def test_a_sheet_marks_what_is_hidden_merged_struck_or_added_and_may_have_a_distant_cell(read):
    def fill(book):
        sheet = book.add_worksheet("Rooms")
        sheet.merge_range("A1:B1", "Booked")
        sheet.write("C1", 40)
        sheet.set_column("C:C", options={"hidden": True})
        sheet.write("A2", 900, book.add_format({"font_strikeout": True}))
        sheet.set_row(1, options={"hidden": True})
        sheet.write_rich_string("A3", "10", book.add_format({"font_script": 1}), "6")
        sheet.write_comment("A3", "Too many")
        sheet.insert_textbox("F9", "In thousands")
        sheet.write("XFD1048576", "2\n300")

    assert (await read("a.xlsx", xlsx(fill))).text.splitlines()[1:] == [
        "[Text box: In thousands]",
        "Each line is a row's number, then its cells in columns A, B, C, XFD.",
        "1: Booked [merged across 2 columns] |  | [hidden: 40]",
        "2 (hidden): ~~900~~",
        "3: 10^6 [Comment: Too many]",
        "1048576:  |  |  | 2<br>300",
    ]


async def test_excels_codes_for_characters_and_colours_are_not_shown(read):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.set_header("&C&K00-020Draft")
        sheet.write_row(0, 0, ["1\r\n2", "a\x01b", "_x000D_"])

    lines = (await read("a.xlsx", xlsx(fill))).text.splitlines()
    assert (lines[1], lines[-1]) == ("[Header or footer: Draft]", "1: 1<br>2 | a b | _x000D_")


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
    numbers.add_series("Costs", [None, 4.5])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, numbers)
    slide.shapes.add_picture(picture(), 0, 0)
    slide.notes_slide.notes_text_frame.text = "Smile"
    slide.element.set("show", "0")
    reading = await read("a.pptx", saved(deck))
    chart = " | Costs\nMay\nJune | 4.5"
    assert reading.text.replace("[Picture: image.png]\n", "") == (
        f"[Slide 1]\n[This slide is hidden.]\n## Budget\nIn a group\n{TABLE_TEXT}\n{chart}\n[Speaker notes: Smile]"
    )
    assert reading.notes == ("Left out of a.pptx: 1 picture.",)


W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


async def test_word_text_is_marked_as_it_is_shown(read):
    document = docx.Document()
    paragraph = document.add_paragraph()
    paragraph.add_run("500").font.strike = True
    paragraph.add_run("400 or 10")
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run("or 300").font.hidden = True
    document.element.body.insert(
        1,
        parse_xml(
            f"<w:p {W}><w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins><w:r><w:t>90</w:t></w:r></w:ins>"
            '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:t>1</w:t><w:noBreakHyphen/><w:t>2</w:t></w:r>'
            '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:default w:val="0"/><w:checked/>'
            '</w:checkBox></w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
            "<w:r><w:ruby><w:rt><w:r><w:t>かんじ</w:t></w:r></w:rt>"
            "<w:rubyBase><w:r><w:t>漢字</w:t></w:r></w:rubyBase></w:ruby></w:r></w:p>"
        ),
    )
    assert (await read("a.docx", saved(document))).text.splitlines() == [
        "~~500~~400 or 10^6[hidden: or 300]",
        "[deleted: 30][inserted: 90]☑1-2☒漢字(かんじ)",
    ]


async def test_clauses_count_on_through_lists_of_one_definition_until_one_restarts(read):
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for level, (style, text) in enumerate([("decimal", "%1."), ("lowerRoman", "%1(%2)")])
    )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="90">{levels}</w:abstractNum>'))
    first, second, third = (numbering.add_num(90) for _ in range(3))
    third.add_lvlOverride(0).add_startOverride(1)

    def number(element, listing, level):
        properties = element.get_or_add_pPr().get_or_add_numPr()
        properties.get_or_add_numId().val = listing.numId
        properties.get_or_add_ilvl().val = level

    number(document.styles["Heading 2"].element, first, 1)
    number(document.add_paragraph("Term")._p, first, 0)
    document.add_paragraph("One year.")
    number(document.add_paragraph("Fees")._p, second, 0)
    document.add_heading("Due", 2)
    document.add_heading("Late", 2)
    number(document.add_paragraph("Annex")._p, third, 0)
    text = (await read("a.docx", saved(document))).text
    assert text == "1. Term\nOne year.\n2. Fees\n## 2(i) Due\n## 2(ii) Late\n1. Annex"


def opendocument(kind, body):
    names = {"office": "office", "text": "text", "table": "table", "style": "style", "draw": "drawing"}
    spaces = " ".join(f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in names.items())
    style = '<style:style style:name="up"><style:text-properties style:text-position="super 58%"/></style:style>'
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{style}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    )
    return zipped({"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content})


POWER = '<text:p>10<text:span text:style-name="up">6</text:span></text:p>'
OTHER_FORMATS = {
    "odt": (
        opendocument("text", f"{POWER}<text:p>a<office:annotation><text:p>Why?</text:p></office:annotation></text:p>"),
        "10^6\na [Comment: Why?]",
    ),
    "ods": (
        opendocument(
            "spreadsheet",
            '<table:table table:name="S"><table:table-row table:number-rows-repeated="999999"/>'
            f'<table:table-row table:visibility="collapse"><table:table-cell>{POWER}</table:table-cell>'
            "</table:table-row></table:table>",
        ),
        "\n1000000 (hidden): 10^6",
    ),
    "odp": (opendocument("presentation", f"<draw:page><draw:rect>{POWER}</draw:rect></draw:page>"), "[Slide 1]\n10^6"),
    "rtf": (rb"{\rtf1 {\b Caf\'e9} 10{\super 6} {\v no}{\strike 5}\par}", "Café 10^6 [hidden: no]~~5~~"),
    "rtf-with-a-table-in-a-table": (
        rb"{\rtf1 \trowd\cellx5000\pard\intbl\itap2 a\nestcell b\nestcell{\*\nesttableprops\trowd\cellx900\cellx1800"
        rb"\nestrow}{\nonesttables Not shown\par}\pard\intbl\itap1 After\cell\row}",
        "a | b |\nAfter",
    ),
}


@pytest.mark.parametrize("kind", OTHER_FORMATS)
async def test_other_formats_have_the_same_marks(read, kind):
    content, ending = OTHER_FORMATS[kind]
    assert (await read("a", content)).text.endswith(ending)


async def test_a_mail_gives_its_text_and_the_files_in_its_archive(read):
    mail = EmailMessage()
    mail["From"] = "ana@example.org"
    mail["Subject"] = "Счёт"
    mail.set_content("See the other form.")
    mail.add_alternative("<p>Оплатите", subtype="html", charset="koi8-r")
    archive = zipped({"a.png": picture().read(), "b.pdf": pdf(scan), "c.pdf": pdf("Words")[:300], "d.txt": "Last"})
    mail.add_attachment(archive, "application", "zip", filename="all.zip")
    reading = await read("a", mail.as_bytes())
    assert reading.text.startswith("From: ana@example.org\nSubject: Счёт\n\nОплатите\n[File: all.zip]\n[File: a.png]")
    assert "[This page is image 2 of this file.]" in reading.text
    assert reading.text.endswith("[File: d.txt]\nLast")
    assert (len(reading.images), reading.notes) == (2, ("c.pdf could not be read: it seems to be damaged.",))


async def test_the_files_of_an_archive_share_the_limits_of_one(read):
    reading = await read("a.zip", zipped({f"{number}.png": picture().read() for number in range(12)}))
    assert (len(reading.images), reading.notes) == (10, ("Left out of a.zip: 2 enclosed files.",))
    reading = await read("a.zip", zipped({f"{number}.txt": "word " * 20 for number in range(9)}), max_chars=150)
    assert len(reading.text) <= 150
    assert reading.notes[-1] == "Left out of a.zip: 7 enclosed files."
    archive = zipped({"deep.txt": "Deep"})
    for _ in range(3):
        archive = zipped({"inner.zip": archive})
    assert (await read("a.zip", archive)).notes == ("Left out of a.zip: 1 enclosed file.",)


def turned(canvas):
    canvas.rotate(90)
    for x, y, cell in [(50, -100, "Out"), (200, -100, "In"), (200, -120, "250")]:
        canvas.drawString(x, y, cell)


def raised(canvas):
    text = canvas.beginText(50, 700)
    text.textOut("10")
    text.setFont("Helvetica", 8)
    text.setRise(4)
    text.textOut("6")
    canvas.drawText(text)


def blacked_out(canvas):
    canvas.drawString(50, 700, "Pay 111")
    canvas.rect(72, 695, 60, 18, fill=1)


def struck(canvas):
    canvas.drawString(50, 700, "500")
    canvas.line(50, 704, 70, 704)


def heading_drawn_last(canvas):
    for y, line in [(700, "Tea"), (620, "Cake"), (660, "Food")]:
        canvas.drawString(50, y, line)


def overprinted(canvas):
    text = canvas.beginText(50, 700)
    text.textOut("No. 300218 ")
    text.setTextOrigin(73, 700)
    text.textOut("300218")
    canvas.drawText(text)


def minus_named_two(canvas):
    """Only a font of the file's own could draw that 2 as a minus sign, but the change of font is the same."""
    text = canvas.beginText(50, 700)
    for font, part in [("Courier", "2"), ("Helvetica", "5.4%")]:
        text.setFont(font, 12)
        text.textOut(part)
    canvas.drawText(text)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (turned, f"{'Out':30}In\n{'':30}250"),
        (raised, "10^6"),
        (blacked_out, "Pay ███"),
        (struck, "500"),
        (heading_drawn_last, "Tea\nCake\nFood"),
        (overprinted, "No. 300218 300218"),
        (minus_named_two, "25.4%"),
    ],
)
async def test_a_page_whose_text_may_mislead_also_goes_as_an_image_or_gets_a_note(read, page, text):
    reading = await read("a.pdf", pdf(page))
    assert reading.text.endswith(f"trust the image.]\n{text}")
    assert len(reading.images) == 1
    assert "may be misread (1)" in (await read("a.pdf", pdf(page), takes_images=False)).notes[0]


async def test_two_columns_after_their_header_and_footer_need_no_image(read):
    def page(canvas):
        for x, y in [(50, 800), (50, 30), (50, 700), (50, 685), (300, 700), (300, 685)]:
            canvas.drawString(x, y, f"At {x} and {y}")

    assert (await read("a.pdf", pdf(page))).images == ()


async def test_cells_that_are_made_by_spacing_out_digits_stay_apart(read):
    reading = await read("a.pdf", pdf(lambda canvas: canvas.drawString(50, 700, "30", charSpace=40)))
    assert reading.text.split() == ["[Page", "1]", "3", "0"]


async def test_text_that_is_cropped_away_is_marked(read):
    def page(canvas):
        canvas.drawString(50, 700, "Price 40")
        canvas.drawString(50, 100, "Cost 25")

    assert (await read("a.pdf", pdf(page, cropBox=(0, 400, 595, 842)))).text == "[Page 1]\nPrice 40\n[hidden: Cost 25]"


async def test_a_scan_gets_its_image_before_pages_that_have_text(read):
    reading = await read("a.pdf", pdf(*[raised] * 10, scan))
    assert "[Page 11]\n[This page is image 10 of this file.]" in reading.text
    assert "may be misread (10)" in reading.notes[0]


def pdf_with_glyph_names(glyphs, names):
    letters = f"{len(names)} beginbfchar {' '.join(f'<{ord(each):X}> <{names[each]}>' for each in names)} endbfchar"
    cmap = f"begincmap 1 begincodespacerange <00> <FF> endcodespacerange {letters} endcmap"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<<>>stream\nBT /F 12 Tf 50 50 Td ({glyphs}) Tj ET\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 6 0 R>>",
        f"<<>>stream\n{cmap}\nendstream",
    ]
    body = "".join(f"{number} 0 obj {each} endobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer <</Root 1 0 R>>".encode()


async def test_a_glyph_without_a_character_is_shown_as_unknown_and_its_page_goes_as_an_image(read):
    reading = await read("a.pdf", pdf_with_glyph_names("oAce", {"A": "0000"}))
    assert reading.text.endswith("trust the image.]\no\ufffdce")


async def test_arabic_is_read_from_the_right_with_its_ligatures_and_numbers_in_order(read):
    """The page shows the glyphs A, B, 3 and 0. A stands for the two letters of "not", and B for one letter."""
    reading = await read("a.pdf", pdf_with_glyph_names("30 B A", {"A": "06440627", "B": "0628"}))
    assert reading.text.endswith("\n\u0644\u0627 \u0628 30")


REFUSED = {
    "locked-pdf": (lambda: pdf("Secret", encrypt="password"), "protected by a password"),
    "locked-office": (lambda: ole("EncryptedPackage"), "protected by a password"),
    "half-a-pdf": (lambda: pdf("Words")[:300], "damaged"),
    "half-a-docx": (lambda: saved(docx.Document())[:5000], "damaged"),
    "blank-pdf": (lambda: pdf(""), "no text"),
    "other-container": (lambda: ole("Drawing"), "not supported"),
    "unpacks": (lambda: zipped({"[Content_Types].xml": "", "word/a": bytes(200_000_001)}), "more than 200 MB"),
}


@pytest.mark.parametrize("case", REFUSED)
async def test_a_bad_file_gets_one_line_and_the_next_is_read(read, case):
    make, reason = REFUSED[case]
    with pytest.raises(Unreadable, match=reason) as raised:
        await read("report", make())
    assert "report" in str(raised.value)
    assert (await read("next", b"fine")).text == "fine"


async def test_an_old_workbooks_rows_keep_their_numbers_past_hidden_rows_and_empty_sheets(read):
    book = xlwt.Workbook()
    book.add_sheet("Empty")
    sheet = book.add_sheet("Stock")
    for row, value in {2: "nails", 3: "screws", 6: "bolts"}.items():
        sheet.write(row, 0, value)
    sheet.row(3).hidden = True
    assert (await read("a", saved(book))).text.splitlines()[-2:] == ["3: nails", "7: bolts"]


async def test_an_epub_keeps_its_chapters_order_and_raised_text(read):
    def chapter(body):
        return f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>'

    items = "".join(f'<item id="{id}" href="{id}.xhtml" media-type="application/xhtml+xml"/>' for id in "ab")
    spine = '<spine><itemref idref="b"/><itemref idref="a"/></spine>'
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
        "book.opf": f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{items}</manifest>{spine}</package>',
        "a.xhtml": chapter("<p>10<sup>6</sup> cells in H<sub>2</sub>O</p>"),
        "b.xhtml": chapter("<h1>Dose</h1>"),
    }
    assert (await read("a", zipped(book))).text.splitlines() == ["# Dose", "10^6 cells in H_2O"]


def compound(streams):
    """An old Office container. Each stream is padded to 4,096 bytes, below which it would be stored another way."""
    end, none = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, sibling, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", name, len(name), kind, 1, none, sibling, child, start, size)

    table, entries = [0xFFFFFFFD, 2, end], entry("Root Entry", 5, none, 1, end, 0)
    for number, name in enumerate(names := sorted(streams, key=lambda name: (len(name), name.upper())), 1):
        entries += entry(name, 2, number + 1 if number < len(names) else none, none, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), end]
    signature = bytes.fromhex("d0cf11e0a1b11ae1")
    header = struct.pack("<8s16x5H10x9I", signature, 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0)
    sectors = [header.ljust(512, b"\xff"), struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")]
    return b"".join([*sectors, entries.ljust(1024, b"\0"), *(streams[name].ljust(4096, b"\0") for name in names)])


async def test_an_outlook_mail_gives_its_sender_subject_and_text(read):
    properties = {"0C1A": "Ada", "5D01": "ada@example.org", "0037": "Счёт", "1000": "Pay by Friday."}
    streams = {f"__substg1.0_{number}001F": text.encode("utf-16-le") for number, text in properties.items()}
    reading = await read("a.msg", compound(streams | {"__properties_version1.0": b""}))
    assert reading.text.splitlines() == ["From: Ada <ada@example.org>", "Subject: Счёт", "", "Pay by Friday."]


OLD_FORMAT = "I may miss comments, drawings, headers and what is hidden, raised or changed"


async def test_an_old_word_document_gives_its_pieces_in_order_and_says_what_may_be_missed(read):
    """Laid out as [MS-DOC] says. Word stores later edits apart, and a table of pieces gives the order of the text."""
    first, second = "Café in ", "Москва.\rPay by Friday.\r"
    length = len(first + second)
    narrow, wide, is_narrow = 0xC00, 0x800, 1 << 30
    pieces = struct.pack("<3I2xI2x2xI2x", 0, len(first), length, 2 * narrow | is_narrow, wide)
    table = struct.pack("<BI", 2, len(pieces)) + pieces
    word = bytearray(4096)
    struct.pack_into("<HH2xH2xH", word, 0, 0xA5EC, 0xC1, 0x409, 0x1204)
    struct.pack_into("<I", word, 0x4C, length)
    struct.pack_into("<II", word, 0x1A2, 0, len(table))
    word[wide : wide + 2 * len(second)] = second.encode("utf-16-le")
    word[narrow : narrow + len(first)] = first.encode("cp1252")
    reading = await read("a.doc", compound({"WordDocument": bytes(word), "1Table": table}))
    assert reading.text == "Café in Москва.\nPay by Friday."
    assert OLD_FORMAT in reading.notes[0]


async def test_an_old_presentation_gives_its_last_saved_slides_and_says_what_may_be_missed(read):
    """Laid out as [MS-PPT] says. The stream keeps what earlier saves wrote, and a directory names what counts."""

    def record(kind, *parts, version=0):
        return struct.pack("<HHI", version, kind, len(b"".join(parts))) + b"".join(parts)

    def document(title, body):
        slide = record(0x3F3, struct.pack("<5I", 2, 0, 2, 256, 0))
        texts = (
            record(0xF9F, struct.pack("<I", role)) + record(0xFA0, text.encode("utf-16-le"))
            for role, text in enumerate([title, body])
        )
        return record(0x3E8, record(0xFF0, slide, *texts, version=0xF), version=0xF)

    stream = document("Old price", "25")
    offsets = []
    for part in (document("Цена", "40 €"), record(0x3EE, version=0xF)):
        offsets.append(len(stream))
        stream += part
    directory = record(0x1772, struct.pack("<3I", 2 << 20 | 1, *offsets))
    edit = record(0xFF5, struct.pack("<IHBB4I2H", 256, 0, 0, 3, 0, len(stream), 1, 3, 1, 0))
    user = record(0xFF6, struct.pack("<3I", 20, 0xE391C05F, len(stream + directory)))
    reading = await read("a.ppt", compound({"PowerPoint Document": stream + directory + edit, "Current User": user}))
    assert reading.text.splitlines() == ["## Цена", "40 €"]
    assert OLD_FORMAT in reading.notes[0]

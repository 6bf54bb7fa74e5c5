"""Whatever a PDF's page draws, and whatever a text or HTML file holds, it is read or refused with a reason."""

from contextlib import suppress

from channels.files import File
from gateway.readers import parser, pdf, text  # noqa: F401  Coverage is measured only in what is imported here.
from gateway.readers.kinds import PDF
from gateway.readers.reading import ReadRequest, Unreadable
from tests.fuzz.mutation import joined, split, text_mutator

MAX_CHARS = 2000
SEEDS = [
    joined(0, "BT /F 12 Tf 20 150 Td (One two) Tj 90 0 Td [(3) -400 (4)] TJ 0 1 -1 0 50 50 Tm (AB up) Tj ET"),
    joined(
        0, "q 1 0 0 1 5 5 cm BT 3 Tr /F 1 Tf 20 20 Td (unseen) Tj 0 Tr (BA) ' ET Q 0 g 10 10 90 30 re f 0 0 m 9 9 l S"
    ),
    joined(0, f"BT /F 12 Tf 9 9 Td (a) Tj {'9' * 60} 0 Td (AB) Tj {'9' * 60} Tz (b) Tj ET"),
    joined(1, '<html><table><tr><td colspan="2">a<ol start="3"><li><a href="/b">c</a></ol></table><pre>é</pre>'),
    joined(3, "Größe;Preis\r\n1;£2\r\n"),
]
mutate = text_mutator([*'0-. ()<>/[]"\n', "99999", "0.00001", " Tm ", " cm ", " Tz ", " re f ", "<td>", "&#"], 3000)


def _pdf(drawing):
    """A and B stand for Arabic letters."""
    letters = "2 beginbfchar <41> <06440627> <42> <0628> endbfchar"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 6 0 R>>",
        f"<<>>stream\nbegincmap 1 begincodespacerange <00> <FF> endcodespacerange {letters} endcmap\nendstream",
    ]
    body = "".join(f"{number} 0 obj {each} endobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer <</Root 1 0 R>>".encode("ascii", "replace")


async def check(data):
    choices, content = split(data)
    if choices % 2:
        file = File("a", content.encode(("utf-8", "cp1252", "utf-16")[choices // 2 % 3], "replace"), "text/plain")
    else:
        file = File("a", _pdf(content), PDF)
    reading = None
    with suppress(Unreadable):
        reading = parser.read(ReadRequest(file, MAX_CHARS, takes_images=False))
    assert reading or data not in SEEDS
    assert not reading or len(reading.text) <= MAX_CHARS

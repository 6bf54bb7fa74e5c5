import gzip

import pytest

from gateway.readers.reading import Reading, Unreadable

pytestmark = pytest.mark.asyncio(loop_scope="module")
PAGE = """<!DOCTYPE html><html><head><script>let total = 1 < 2</script></head>
<body><h1 class="{{ style }}">Caf&eacute;</h1><table><tr><td>Tea<td>3</table>"""


@pytest.mark.parametrize(
    "text",
    [
        "€5",
        "✓ ok",
        "# coding: latin-1\nname = 'é'",
        "BMW,3\nAudi,4\nOpel,5\n",
        "ID3,name\n",
        "From: Ana\nTo: Bo\nRoom: 4\n\nA typed memo.",
        "GIF89a is a format.",
        "A PDF begins with %PDF-1.7",
        "\x1b[31merror\x1b[0m",
        '<svg xmlns="http://www.w3.org/2000/svg"><circle r="4"/></svg>',
        "{% block body %}<p>{{ name }}</p>{% endblock %}",
    ],
)
async def test_utf8_arrives_as_it_is(read, text):
    assert await read("photo.jpg", text.encode()) == Reading(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
async def test_a_byte_order_mark_needs_no_note(read, encoding, line_end):
    assert await read("a.csv", f"\ufeffcafé;14{line_end}thé;2".encode(encoding)) == Reading("café;14\nthé;2")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le rapport a été envoyé à l'équipe. Où êtes-vous ? Ça coûte très cher."),
        ("cp1251", "имя;город\nИван;Москва\nПётр;Тверь"),
        ("cp932", "品名,数量,産地\nりんご,30,青森\nみかん,25,愛媛"),
        ("cp1252", "nombre;ciudad\nMuñoz;Logroño\nIbáñez;Cádiz"),
        ("cp1252", "Description,Amount\nTrain to Leeds,£48.20\nHotel,£112.00\nLunch,£9.75"),
        ("cp1250", "imię;miasto\nŁukasz Wójcik;Łódź\nMałgorzata Dąbrowska;Świnoujście"),
        ("iso8859-2", "Zażółć gęślą jaźń. Proszę wysłać zamówienie na adres w Świnoujściu, są tam nasze magazyny."),
        ("cp1253", "Άννα;Αθήνα\nΆγγελος;Θεσσαλονίκη\nΓιώργος;Άρτα"),
        ("iso8859-7", "Άννα;Αθήνα\nΆγγελος;Θεσσαλονίκη\nΓιώργος;Άρτα"),
        ("cp1254", "ad;şehir\nAyşe Yılmaz;İstanbul\nÇağrı Doğan;Eskişehir"),
        ("cp1256", "الاسم;المدينة\nأحمد;القاهرة\nفاطمة;الرياض"),
        ("cp874", "ชื่อ,จังหวัด\nสมชาย,เชียงใหม่\nสุดา,กรุงเทพมหานคร"),
        ("gb18030", "姓名,城市\n王伟,北京\n李娜,上海"),
    ],
)
async def test_a_guessed_encoding_is_named(read, encoding, text):
    reading = await read("a.csv", text.encode(encoding))
    assert reading.text == text
    assert f"guessed its encoding: {encoding}" in reading.notes[0]


async def test_a_stray_nul_is_dropped(read):
    assert await read("a.log", b"The disk filled\0 up at noon.") == Reading("The disk filled up at noon.")


async def test_a_long_file_is_cut_after_a_whole_line(read):
    reading = await read("a.log", b"123456789\n" * 100, max_chars=255)
    assert reading.text == "\n".join(["123456789"] * 25)
    assert reading.notes == ("a.log is too long: only its first 249 characters were read (of 1,000).",)
    assert not (await read("a.log", b"x" * 255, max_chars=255)).notes


async def test_a_page_gives_what_it_shows_and_its_source(read):
    reading = await read("menu.html", PAGE.encode())
    assert reading.text.startswith("# Café\nTea | 3\n")
    assert reading.text.endswith(PAGE)
    assert not reading.notes


async def test_a_page_with_too_much_markup_gives_what_it_shows(read):
    reading = await read("menu.html", f"{PAGE}<style>{'p {}' * 20_000}</style>".encode())
    assert reading.text == "# Café\nTea | 3"
    assert "without its markup" in reading.notes[0]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"", "a b is empty"),
        (b" \n", "no text in a b"),
        (bytes(100), "no text in a b"),
        (gzip.compress(b"{}" * 500, mtime=0), "not supported: a b"),
    ],
)
async def test_what_holds_no_text_gets_one_line(read, content, line):
    with pytest.raises(Unreadable, match=line):
        await read("a\nb", content)

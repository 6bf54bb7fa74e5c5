from base64 import b64decode, b64encode

import pytest

from draftwire import File, Gate, ImageContent, Tool, ToolCall, ToolContext, ToolError
from gateway.tools.built_in.chat import send_file
from gateway.tools.context import current_context
from gateway.tools.files import MAX_FILE_BYTES, checked, safe_name
from providers.messages import images_in
from tests.fakes.mcp_server import DOT
from tests.gateway.tools.calling import in_chat

REPORT = File("report.csv", "a,b\n")


async def call(function, gate=None, **arguments):
    tool = Tool.from_function(function, name="tool")
    return await (gate or Gate()).run(ToolCall("1", "tool", arguments), tool, print)


@pytest.mark.parametrize(
    ("name", "content", "media_type"),
    [
        ("a.CSV", "é", "text/csv"),
        ("a.json", "{}", "application/json"),
        ("a.png", b"x", "image/png"),
        ("a.png", "only text", "text/plain"),
        ("Makefile", "all:", "text/plain"),
        ("a.csv.gz", b"x", "application/octet-stream"),
        ("data:text/html,a", b"x", "application/octet-stream"),
    ],
)
def test_the_media_type_follows_from_the_name(name, content, media_type):
    file = checked(File(name, content))
    assert file.media_type.replace("gzip", "octet-stream") == media_type
    assert file.content == (content if isinstance(content, bytes) else content.encode())


def test_a_declared_type_cannot_carry_a_header():
    assert checked(File("a", b"x", "Text/CSV; charset=utf-8")).media_type == "text/csv"
    assert checked(File("a", b"x", "text/csv\r\nX: y")).media_type == "application/octet-stream"


@pytest.mark.parametrize(
    ("given", "safe"),
    [
        ("Résumé 2026 (final).tar.gz", "Résumé 2026 (final).tar.gz"),
        (".gitignore", ".gitignore"),
        ("../../notes.txt", "notes.txt"),
        ("C:\\Users\\ann\\notes.txt", "notes.txt"),
        ('a"b\r\n<c>.txt', "a_b_c_.txt"),
        ("photo\u202egnp.exe", "photognp.exe"),
        ("a\udc80.txt", "a.txt"),
        ("..", "file"),
        ("", "file"),
        ("語" * 300 + ".csv", "語" * 33 + ".csv"),
    ],
)
def test_names_are_made_safe(given, safe):
    assert safe_name(given) == safe_name(safe) == safe


async def test_send_file_sends_what_the_model_wrote_and_reads_no_path(tmp_path):
    (path := tmp_path / "private.txt").write_text("private")
    with in_chat() as files:
        result = await call(send_file, name=str(path), content=str(path))
        assert (await call(send_file, name="empty.txt", content="")).is_error
    assert files == [File("private.txt", str(path).encode(), "text/plain")]
    assert not result.is_error and "private.txt is attached" in result.text


@pytest.mark.parametrize(
    ("returned", "count", "text"),
    [
        (REPORT, 1, "report.csv is attached"),
        ([REPORT, REPORT], 2, "report.csv is attached"),
        (("Two rows.", REPORT), 1, "\n\nTwo rows."),
        (({"rows": 2}, REPORT), 1, '{"rows":2}'),
        ({"rows": 2, "files": [REPORT]}, 1, '{"rows":2,"files":["report.csv"]}'),
        (["a", "b"], 0, '["a","b"]'),
        ([REPORT] * 12, 10, "first 10 of 12"),
        (File("big.bin", bytes(MAX_FILE_BYTES + 1)), 0, "larger than the limit of 25 MB"),
    ],
    ids=range(8),
)
async def test_a_function_returns_files(returned, count, text):
    with in_chat() as files:
        result = await call(lambda: returned)
    assert files == [REPORT] * count
    assert text in result.text and not result.is_error


async def test_an_image_file_goes_to_both_and_image_content_to_the_model_alone():
    with in_chat() as files:
        result = await call(lambda: [File("dot.png", DOT), ImageContent(b64encode(DOT).decode(), "image/png")])
    assert files == [File("dot.png", DOT, "image/png")]
    assert [b64decode(image.data) for image in images_in(result)] == [DOT, DOT]


async def test_the_model_gets_no_image_that_would_fail_its_request():
    mislabelled, broken, drawing = File("dot.jpg", DOT), File("broken.png", b"no image"), File("a.svg", "<svg/>")
    heavy = File("heavy.png", DOT + bytes(4_000_000))
    with in_chat() as files:
        result = await call(lambda: [mislabelled, broken, drawing, heavy])
    assert files == [mislabelled, broken, drawing, heavy]
    assert [image.media_type for image in images_in(result)] == ["image/png"]
    assert "not a readable" in result.text and "too large" in result.text


async def test_damaged_metadata_does_not_hide_an_image_from_the_model():
    after_header = 33
    damaged = DOT[:after_header] + b"\0\0\0\3tEXta\0b" + bytes(4) + DOT[after_header:]
    [image] = images_in(await call(lambda: File("dot.png", damaged)))
    assert b64decode(image.data) == DOT


async def test_a_refused_file_is_explained_even_when_the_text_is_cut():
    async def refuse(file):
        raise ToolError("The reply is full.")

    current_context.set(ToolContext(attach=refuse))
    result = await call(lambda: ("a" * 500, REPORT), Gate(max_output_chars=200))
    assert "report.csv was not sent. The reply is full." in result.text and not result.is_error


async def test_outside_a_chat_the_model_is_told_that_nothing_was_sent():
    result = await call(lambda: File("dot.png", DOT))
    assert "not sent" in result.text and images_in(result)
    assert (await call(send_file, name="a.txt", content="a")).is_error

"""Reads any text file, HTML pages among them."""

import re
from contextlib import suppress
from dataclasses import replace

from charset_normalizer import from_bytes

from config.language import tr
from gateway.readers.excerpt import excerpt
from gateway.readers.reading import Reading, Request, unsupported
from gateway.tools.readable import readable

ENCODINGS = [
    "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp874", "cp932", "cp949", "cp950", "gb18030", "euc_jp",
    "koi8_r", *(f"cp{number}" for number in range(1250, 1259)),
]  # fmt: skip
"""What people still save in. A short file fits many rarer encodings by chance."""
MAX_NUL_SHARE = 0.05
"""Text may have a stray NUL. Many of them mean UTF-16 or binary data."""
MAX_SOURCE_CHARS = 50_000
"""Longer markup is that of a saved page, which would fill the history with styles and scripts."""
_PAGE = re.compile(
    r"\s*(?:(?:<\?xml[^>]*>|<!--.*?-->)\s*)*+<(?:!doctype\s+html|html|head|body|table)[\s>]", re.I | re.S
)


def read(request: Request) -> Reading:
    text, notes = _decode(request)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _PAGE.match(text):
        text, page_notes = _page(request, text)
        notes += page_notes
    reading = excerpt(request, [(text, tr("of {total:,}", total=len(text)))])
    return replace(reading, notes=notes + reading.notes)


def _decode(request: Request) -> tuple[str, tuple[str, ...]]:
    name, content = request.file.name, request.file.content
    # Valid UTF-8 is not left to a guess, which takes "€5" for UTF-16.
    if content.count(b"\0") <= MAX_NUL_SHARE * len(content):
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig"), ()
    match = from_bytes(content, cp_isolation=ENCODINGS).best()
    if match is None or str(match).count("\0") > MAX_NUL_SHARE * len(str(match)):
        raise unsupported(name)
    note = tr(
        "{name} is not UTF-8, so I guessed its encoding: {encoding}. If letters look wrong, save it as UTF-8.",
        name=name,
        encoding=match.encoding,
    )
    return str(match), () if match.bom else (note,)


def _page(request: Request, source: str) -> tuple[str, tuple[str, ...]]:
    """The question may be about what a page says or about how it is written, so both go where there is room."""
    shown = readable(source, "")
    both = f"{shown}\n\n[The HTML source of the page above]\n{source}"
    if not shown:
        return source, ()
    if len(source) <= MAX_SOURCE_CHARS and len(both) <= request.max_chars:
        return both, ()
    return shown, (
        tr("{name} was read as the text that it shows, without its markup and scripts.", name=request.file.name),
    )

"""Reads any text file, HTML pages among them."""

import re
from dataclasses import replace

import chardet

from config.language import tr
from gateway.readers.excerpt import excerpt
from gateway.readers.reading import Reading, ReadRequest, unsupported
from gateway.tools.readable import readable

MAX_SOURCE_CHARS = 50_000
"""Longer markup is that of a saved page, which would fill the history with styles and scripts."""
_RARE_LATIN = tuple(f"iso8859-{part}" for part in (1, 3, 4, 9, 10, 13, 14, 15, 16))
"""These would be guessed for short Windows files, and most are rare or read almost as a Windows code page does."""
_PAGE = re.compile(
    r"\s*(?:(?:<\?xml[^>]*>|<!--.*?-->)\s*)*+<(?:!doctype\s+html|html|head|body|table)[\s>]", re.I | re.S
)


def read(request: ReadRequest) -> Reading:
    name = request.file.name
    encoding = encoding_of(request.file.content)
    try:
        text = request.file.content.decode(encoding)
    except UnicodeDecodeError:
        raise unsupported(name) from None
    notes: tuple[str, ...] = ()
    if not (encoding.startswith("utf") or text.isascii()):
        notes = (
            tr(
                "{name} is not UTF-8, so I guessed its encoding: {encoding}. If letters look wrong, save it as UTF-8.",
                name=name,
                encoding=encoding,
            ),
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _PAGE.match(text):
        text, page_notes = _page(request, text)
        notes += page_notes
    reading = excerpt(request, [(text, tr("of {total:,}", total=len(text)))])
    return replace(reading, notes=notes + reading.notes)


def encoding_of(content: bytes) -> str:
    found = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        exclude_encodings=_RARE_LATIN,
        max_bytes=max(1, len(content)),
        prefer_superset=True,
        compat_names=False,
    )
    # chardet names none for what has many control characters, which a log in colour has too.
    return found["encoding"] or "utf-8"


def decoded(content: bytes) -> str:
    return content.decode(encoding_of(content), "replace")


def _page(request: ReadRequest, source: str) -> tuple[str, tuple[str, ...]]:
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

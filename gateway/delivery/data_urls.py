"""Takes files that a model wrote as `data:` addresses out of its text. No other kind of address is ever read."""

import binascii
import mimetypes
import re
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from providers.inline.scanning import CodeRanges, Markers

MIN_CHARS_IN_PROSE = 64
"""An address with less data than this, outside a link, is an example of the syntax."""
MIN_CHARS_IN_CODE = 2000
"""An address with less data than this belongs to the code that it is in, as an icon in a style sheet does."""
MAX_LABEL_CHARS = 200

_EXTENSIONS = {"image/webp": ".webp", "image/jpg": ".jpg", "text/markdown": ".md"}  # Python's table lacks these.
_SCHEME = Markers(["data:"])
_HEADER = re.compile(r"data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,100}|(?=;))(?P<options>(?:;[\w.+=%-]{1,100}){0,5}),")
_HEADER_SO_FAR = re.compile(r"data:[\w.+/;=%-]{0,200}\Z")
# Base64 may be wrapped. The next line is more of it if it is long or padded, or if it is all that the line holds.
_WRAPPED_LINE = r"[\w+/-]{20,100}+\r?\n(?=[\w+/-]{20}|[\w+/-]*+=|[\w+/-]++(?:[\r\n\"'`)]|\Z))"
_BASE64 = re.compile(rf"(?:{_WRAPPED_LINE})*+(?:[\w+/=-]++|%[23][BbDdFf])*+", re.A)
_BASE64_IN_LINK = re.compile(r"[\w+/=%\r\n-]++(?=\)|\Z)", re.A)
_TEXT = re.compile(r"[^\s\"`)>]*+")
_TEXT_IN_LINK = re.compile(r"(?:[^()\n]++|\([^()\n]*+\)?)*+")
_LINK_OPENING = re.compile(rf"(?:!?\[([^\[\]\n]{{0,{MAX_LABEL_CHARS}}})\]\(<?|<img [^<>]*src=[\"'])\Z")
_LINK_CLOSING = re.compile(r'>?(?: "[^"\n]{0,200}")?\)|["\'][^<>\n]{0,200}>')
_LINK_CLOSING_SO_FAR = re.compile(r'(?:>| "?[^"\n]{0,200}"?|["\'][^<>\n]{0,200})\Z')


@dataclass(frozen=True, slots=True)
class InlineFile:
    """A file as the model wrote it. It is decoded only once the message is finished."""

    media_type: str
    data: str
    is_base64: bool = True
    label: str = ""
    may_be_cut: bool = False
    """The text ends inside its data."""

    @property
    def kind(self) -> str:
        return "image" if self.media_type.startswith("image/") else "file"

    @property
    def note(self) -> str:
        """What stands in its place."""
        return f"({self.kind}: {self.label})" if self.label else f"({self.kind})"

    def name(self, number: int) -> str:
        extension = _EXTENSIONS.get(self.media_type) or mimetypes.guess_extension(self.media_type) or ""
        return f"{self.kind}-{number}{extension}"

    def content(self) -> bytes:
        """Empty if the data is not valid."""
        data = unquote_to_bytes(self.data.encode(errors="replace"))
        if not self.is_base64:
            return data
        try:
            # Models use either alphabet and often leave out the padding. Surplus padding is ignored.
            return binascii.a2b_base64(data.translate(bytes.maketrans(b"-_", b"+/")) + b"==")
        except binascii.Error:
            return b""


def without_data_urls(text: str, *, growing: bool = False) -> tuple[str, list[InlineFile]]:
    """Gives the text with a note in place of each address, and the files. The cost is linear in the text's length."""
    kept: list[str] = []
    files: list[InlineFile] = []
    position, code = 0, CodeRanges(text)
    searched = 0
    while header := _HEADER.search(text, searched):
        start, in_code = header.start(), header.start() in code
        link = None if in_code else _LINK_OPENING.search(text, max(position, start - MAX_LABEL_CHARS - 5), start)
        is_base64 = header["options"].lower().endswith(";base64")
        in_markdown_link = link is not None and link[1] is not None
        end = searched = _end_of_data(text, header.end(), is_base64, in_markdown_link)
        data = text[header.end() : end]
        if not link and len(data) < (MIN_CHARS_IN_CODE if in_code else MIN_CHARS_IN_PROSE):
            if growing and len(text) - end < len("%2B"):
                return "".join([*kept, text[position:start]]), files
            continue
        label = (link[1] or "").strip() if link else ""
        files.append(InlineFile(header["type"].lower() or "text/plain", data, is_base64, label, end == len(text)))
        kept += [text[position : link.start() if link else start], files[-1].note]
        closing = link and (_LINK_CLOSING.match(text, end) or (growing and _LINK_CLOSING_SO_FAR.match(text, end)))
        position = searched = closing.end() if closing else end
    rest = text[position:]
    if growing:
        unfinished = _HEADER_SO_FAR.search(rest, max(0, len(rest) - 210))
        rest = rest[: unfinished.start()] if unfinished else _SCHEME.held_back(rest)
    return "".join([*kept, rest]), files


def with_short_data(text: str, files: list[InlineFile]) -> str:
    """Cuts the middle out of each long file in a text. What is shown stays the same, however the text goes on."""
    for file in files:
        data = file.data
        if file.is_base64 and len(data) > 2 * MIN_CHARS_IN_CODE and "%" not in data:
            if file.may_be_cut and not _BASE64.fullmatch(data):
                continue  # If its link is never closed, the data ends at an earlier line and the rest is text.
            # Data that is wrapped is cut between its lines, so that they keep their length.
            start = max(MIN_CHARS_IN_CODE, data.find("\n", MIN_CHARS_IN_CODE, MIN_CHARS_IN_CODE + 200))
            end = max(len(data) - 400, data.find("\n", -400, -200))
            text = text.replace(data, data[:start] + data[end:], 1)
    return text


def _end_of_data(text: str, start: int, is_base64: bool, in_markdown_link: bool) -> int:
    in_link, anywhere = (_BASE64_IN_LINK, _BASE64) if is_base64 else (_TEXT_IN_LINK, _TEXT)
    data = (in_markdown_link and in_link.match(text, start)) or anywhere.match(text, start)
    return data.end() if data else start

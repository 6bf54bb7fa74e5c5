"""A web page as the text that a reader would see."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = frozenset({"script", "style", "template", "svg", "iframe"})
_BLOCKS = re.compile(
    r"title|p|div|br|hr|h[1-6]|[uod]l|li|d[td]|table|tr|pre|blockquote|section|article|header|footer|nav|main|aside"
    r"|form|option|summary|figcaption"
)
_MARKERS = {"li": "- "} | {f"h{level}": "#" * level + " " for level in range(1, 7)}


def readable(html: str, url: str) -> str:
    reader = _Reader(url)
    # Some versions of the parser raise on an unknown `<![`, and take quadratic time over broken markup in close().
    reader.feed(html.replace("<![", "<!") + " <br>")
    reader.end_line()
    return "\n".join(reader.lines)


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._url = url
        self._line: list[str] = []
        self._marker = self._link = self._unseen = ""
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN:
            self._unseen = tag
        elif _BLOCKS.fullmatch(tag):
            self.end_line()
            self._marker = _MARKERS.get(tag, self._marker)
            self._preformatted |= tag == "pre"
        elif tag in ("td", "th") and self._line:
            self._line.append(" | ")
        elif tag == "a" and (target := dict(attrs).get("href")) and not target.startswith("#"):
            with suppress(ValueError):
                self._link = urljoin(self._url, target)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = "" if tag == self._unseen else self._unseen
        elif _BLOCKS.fullmatch(tag):
            self.end_line()
            self._marker = ""
            self._preformatted &= tag != "pre"
        elif tag == "a":
            if self._line and self._link.startswith(("http://", "https://")):
                self._line.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._unseen and (self._line or self._preformatted or data.strip()):
            self._line.append(data)

    def end_line(self) -> None:
        text = "".join(self._line)
        self._line.clear()
        if text.strip():
            self.lines.append(self._marker + (text.strip("\r\n") if self._preformatted else " ".join(text.split())))
            self._marker = ""

"""What each platform would make of a page, worked out without the code under test."""

import json
import re
from html.parser import HTMLParser
from importlib import import_module

import tdjson
from markdown_it import MarkdownIt

from channels.markup.page import Segment
from channels.markup.pager import Pager

DIALECTS = {
    name: import_module(f"channels.{name}.dialect").DIALECT
    for name in ("telegram", "discord", "slack", "matrix", "web")
}
COMMONMARK = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_TAGS = "p br hr h1 h2 h3 h4 h5 h6 strong em del code pre a ul ol li blockquote table thead tr th td details summary"


def finished(dialect, text, kind="answer", **options):
    return Pager(DIALECTS[dialect], **options).pages([Segment(kind, text)], final=True)


def growing(dialect, text, **options):
    return Pager(DIALECTS[dialect], **options).pages([Segment("answer", text, growing=True)], final=False)


def tdlib(request):
    return json.loads(tdjson.td_execute(json.dumps(request).encode()))


tdlib({"@type": "setLogVerbosityLevel", "new_verbosity_level": 0})


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


class Html(HTMLParser):
    """`outline` lists tags and words, leaving out what looks the same either way."""

    def __init__(self, source, *, strict=True):
        super().__init__()
        self.strict, self.open, self.outline, self.text = strict, [], [], ""
        self.feed(source)
        self.close()
        assert not self.open

    def handle_starttag(self, tag, attrs):
        if self.strict:
            assert tag in _TAGS.split()
            assert {name for name, _ in attrs} <= {"href", "class", "start", "align"}
            assert re.match(r"(?i)https?://|mailto:", dict(attrs).get("href", "http://"))
        if tag not in ("br", "hr", "img"):
            self.open.append(tag)
        self._note(tag, *(value for name, value in attrs if name in ("start", "class")))

    def handle_startendtag(self, tag, attrs):
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self._note("/" + tag)

    def handle_data(self, data):
        self.text += data
        self.outline += [data.rstrip("\n")] * bool(data.strip()) if "pre" in self.open else data.split()

    def _note(self, tag, *values):
        if tag.strip("/") not in ("p", "tbody"):
            self.outline.append((re.sub("^(/?)s$", r"\1del", tag), *values))


def _mentions(text):
    found = tdlib({"@type": "getTextEntities", "text": text})["entities"]
    return [entity for entity in found if entity["type"]["@type"] == "textEntityTypeMention"]


def _telegram(page):
    parsed = tdlib({"@type": "parseTextEntities", "text": page.text, "parse_mode": {"@type": "textParseModeHTML"}})
    assert parsed["@type"] == "formattedText", parsed
    assert max(utf16(parsed["text"]), utf16(page.plain)) <= 4096
    assert len(parsed["entities"]) <= 100
    assert len(page.text.encode()) <= 32_768
    assert 'href="tg:' not in page.text
    assert not re.search(r"<blockquote[^>]*>((?!</blockquote>).)*<blockquote", page.text, re.S)
    code = [entity for entity in parsed["entities"] if re.search("Code|Pre", entity["type"]["@type"])]
    for mention in _mentions(parsed["text"]):
        assert any(0 <= mention["offset"] - span["offset"] < span["length"] for span in code)
    assert not _mentions(page.plain)
    return parsed["text"]


def _discord(page):
    assert max(len(page.text), len(page.plain)) <= 2000
    outside_code = re.sub(r"\\.|```.*?```|``.*?``|`[^`]*`", " ", page.text, flags=re.S)
    assert "`" not in outside_code
    assert not re.search(r"@everyone|@here|<@", outside_code + " " + page.plain)
    return page.text


def _slack(page):
    assert max(len(page.text.encode()), len(page.plain.encode())) <= 9000
    assert not re.search("<[!@#]", page.text + " " + page.plain)
    return Html(COMMONMARK.render(page.text), strict=False).text


def _matrix(page):
    assert 2 * len(json.dumps([page.text, page.plain])) < 60_000
    assert not re.search(r"@room\b", page.text + " " + page.plain)
    return Html(page.text).text


def shown(dialect, page):
    """The page's text as a reader sees it. Fails if the platform would refuse the page or ping someone."""
    assert not re.search("[\0-\x08\x0b-\x1f\ud800-\udfff]", page.text + page.plain)
    assert page.text.strip()
    assert page.plain.strip()
    assert 0 <= page.settled <= len(page.text)
    judges = {"telegram": _telegram, "discord": _discord, "slack": _slack, "matrix": _matrix}
    return judges[dialect](page) if dialect in judges else Html(page.text).text

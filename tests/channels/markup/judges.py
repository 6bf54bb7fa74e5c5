"""What each platform would make of a page, worked out without the code under test."""

import json
import re
from html.parser import HTMLParser
from importlib import import_module

import tdjson
from markdown_it import MarkdownIt

from channels.markup.page import Segment
from channels.markup.pager import Pager
from tests.fakes.discord_markdown import read as read_discord

DIALECTS = {
    name: import_module(f"channels.{name}.dialect").DIALECT
    for name in ("telegram", "discord", "slack", "matrix", "web")
} | {"teams": import_module("channels.teams.dialect").ORDINARY}
COMMONMARK = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_TAGS = "p br hr h1 h2 h3 h4 h5 h6 strong em del code pre a ul ol li blockquote table thead tr th td details summary"
_SLACK_BLOCKS = {"heading_open": "h", "hr": "r", "table_open": "t"}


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
            names = {name for name, _ in attrs}
            if tag == "math" or "math" in self.open:
                assert tag.startswith("m") or tag == "none"
                assert not any(name.startswith("on") or name in ("style", "id", "href") for name in names)
            elif names != {"data-mx-maths"}:
                assert tag in _TAGS.split()
                assert names <= {"href", "class", "start", "align"}
            assert re.match(r"(?i)https?://|mailto:", dict(attrs).get("href", "http://"))
        if tag == "br":
            self.text += "\n"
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
    assert max(utf16(page.text), utf16(page.plain)) <= 2000
    outside_code = re.sub(r"\\.|```.*?```|``.*?``|`[^`]*`", " ", page.text, flags=re.S)
    assert "`" not in outside_code
    assert not re.search(r"@everyone|@here|<@", outside_code + " " + page.plain)
    return read_discord(page.text)


def _slack(page):
    assert max(len(page.text.encode()), len(page.plain.encode())) <= 9000
    assert not re.search("<[!@#]", page.text + " " + page.plain)
    tokens = COMMONMARK.parse(page.text)
    # Each heading, rule and table becomes a block, and so does the text between them.
    kinds = "".join(_SLACK_BLOCKS.get(token.type, "p") for token in tokens if not token.level and token.nesting >= 0)
    assert len(re.sub("p+", "p", kinds)) <= 50
    assert kinds.count("t") <= 1
    assert sum(token.type == "tr_open" for token in tokens) <= 100
    assert sum(token.type == "th_open" for token in tokens) <= 20
    return Html(COMMONMARK.render(page.text), strict=False).text


def _teams(page):
    """Teams interprets HTML, loads images, and shows a bare line break as a space."""
    assert len(page.text.encode("utf-16-le")) <= 24_000
    tokens = MarkdownIt("commonmark").parse(page.text)
    kinds = {each.type for token in tokens for each in (token, *(token.children or ()))}
    assert not kinds & {"html_block", "html_inline", "image", "softbreak", "heading_open"}, page.text
    return Html(COMMONMARK.render(page.text), strict=False).text


def _matrix(page):
    assert 2 * len(json.dumps([page.text, page.plain])) < 60_000
    assert not re.search(r"@room\b", page.text + " " + page.plain)
    return Html(page.text).text


def seen(dialect, text):
    """All that a reader sees of a finished text."""
    return "\n".join(shown(dialect, page).strip() for page in finished(dialect, text))


def shown(dialect, page):
    """The page's text as a reader sees it. Fails if the platform would refuse the page or ping someone."""
    assert not re.search("[\0-\x08\x0b-\x1f\ud800-\udfff]", page.text + page.plain)
    assert page.text.strip()
    assert page.plain.strip()
    assert 0 <= page.settled <= len(page.text)
    judges = {"telegram": _telegram, "discord": _discord, "slack": _slack, "teams": _teams, "matrix": _matrix}
    return judges[dialect](page) if dialect in judges else Html(page.text).text

"""What is particular to each platform: its markup, what would ping, and how it counts."""

import html
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from channels.markup.blocks import BOLD, CODE, ITALIC, STRIKE, STYLES, Block, Path, Run, Runs, link_of, merged
from channels.markup.inline import URL_TAIL
from channels.markup.page import Dialect
from channels.markup.writers import ZERO_WIDTH, HtmlWriter, LineWriter, Writer

_WEB_LINK = re.compile(r"https?://[\w-]+(?:\.[\w-]+)+(?::[1-9]\d{0,3})?(?:[/?#]|$)", re.I)
_TAG = re.compile(r"<[^>]*>")
# An address such as https://example.com/@name is passed over: Telegram sees no mention in it.
_TELEGRAM_MENTION = re.compile(
    r"(?<![^\s(])https?://(?:[a-z0-9]+\.)+[a-z]{2,6}/[\w/.@-]*|(?<!\w)(?P<ping>@)(?:\w+|\Z)", re.ASCII
)
_DISCORD_MENTION = re.compile(r"(?P<ping>@(?=everyone|here)|<(?=@))")


class TelegramWriter(LineWriter):
    linkable = _WEB_LINK
    quote = "&gt; "
    tags: ClassVar = {BOLD: ("<b>", "</b>"), ITALIC: ("<i>", "</i>"), STRIKE: ("<s>", "</s>")}

    def open(self, path: Path, depth: int) -> str:
        if (quote := _outer_quote(path)) < depth:
            return ""
        return "<blockquote expandable>" if path[quote].kind == "reasoning" else "<blockquote>"

    def close(self, path: Path, depth: int = 0) -> str:
        code = path[-1].kind == "code" if path else False
        end = ("</code></pre>" if path[-1].label else "</pre>") if code else ""
        return end + "</blockquote>" * (_outer_quote(path) >= depth)

    def margin(self, path: Path, depth: int, *, items: bool, blank: bool = False) -> str:
        # Quotes do not nest: the outermost is the blockquote, and the others are drawn.
        return super().margin(path, depth, items=items).replace(self.quote, "", 1)

    def code(self, text: str, language: str | None) -> str:
        start = "" if language is None else f'<pre><code class="language-{language}">' if language else "<pre>"
        return start + html.escape(text, quote=False)

    def restyle(self, runs: Runs) -> Runs:
        if not any(CODE in marks or "@" in text for text, marks in runs):
            return runs
        return merged(part for run in runs for part in self._parts(*run))

    def _parts(self, text: str, marks: tuple[str, ...]) -> Iterator[Run]:
        """Mentions go into code, and code takes no other mark."""
        if link_of(marks):
            yield Run(defuse(_TELEGRAM_MENTION, text), tuple(mark for mark in marks if mark != CODE))
        elif CODE in marks:
            yield Run(text, (CODE,))
        else:
            position = 0
            for found in _TELEGRAM_MENTION.finditer(text):
                if found["ping"]:
                    yield from (Run(text[position : found.start()], marks), Run(found[0], (CODE,)))
                    position = found.end()
            yield Run(text[position:], marks)


def _outer_quote(path: Path) -> int:
    return next((index for index, box in enumerate(path) if box.kind in ("quote", "reasoning")), -1)


class MarkdownWriter(LineWriter):
    """Escapes depend on one word alone, so that text can be written a word at a time."""

    bullet = "- "
    tags: ClassVar = {BOLD: ("**", "**"), ITALIC: ("*", "*"), STRIKE: ("~~", "~~")}
    special: re.Pattern[str]
    inner_fence: re.Pattern[str]

    def close(self, path: Path, depth: int = 0) -> str:
        if not path or path[-1].kind != "code":
            return ""
        return f"\n{self.margin(path, len(path), items=self.indents_code)}```"

    def code(self, text: str, language: str | None) -> str:
        text = self.inner_fence.sub(rf"\g<0>{ZERO_WIDTH}", text) if "`" in text else text
        return text if language is None else f"```{language}\n{text}"

    def code_span(self, text: str) -> str:
        return f"`` {re.sub('`(?=`)', '`' + ZERO_WIDTH, text)} ``" if "`" in text else f"`{text}`"

    def tag(self, mark: str) -> tuple[str, str]:
        return self.tags[mark] if mark in STYLES else ("\3[", f"]({mark.replace('(', '%28').replace(')', '%29')})")

    def restyle(self, runs: Runs) -> Runs:
        # Control characters stand for what must be escaped only in a label or before one.
        return tuple(
            Run(run.text.replace("[", "\1").replace("]", "\2"), run.marks)
            if link_of(run.marks) and CODE not in run.marks
            else run
            for run in runs
        )

    def inline(self, runs: Runs, *, line_start: bool = False) -> str:
        text = super().inline(runs, line_start=line_start)
        return text.replace("\1", "\\[").replace("\2", "\\]").replace("!\3", "\\!").replace("\3", "")

    def escape(self, text: str, line_start: bool) -> str:
        return self.special.sub(_escaped, ("\n" if line_start else " ") + text)[1:]


def _escaped(found: re.Match[str]) -> str:
    return found["url"] or f"{found[0][:-1]}\\{found[0][-1]}"


def _special(line_start: str, anywhere: str) -> re.Pattern[str]:
    """Matches a bare URL, or up to a character that needs a backslash."""
    return re.compile(
        rf"\n[ \t]*(?:[0-9]+[.)](?!\S)|[-+*](?!\S)|#(?=#*(?!\S))|>|{line_start})"
        rf"|(?=[:`\\*_~(|<&])(?:(?P<url>(?:(?<=http)|(?<=https)){URL_TAIL})|`|\\(?![A-Za-z0-9])|(?<=\S)\*|\*(?=\S)"
        rf"|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=[~\0])~|~(?=[~\0])|(?<=\])\(|{anywhere})"
    )


class DiscordWriter(MarkdownWriter):
    linkable = _WEB_LINK
    heading_levels = 3
    special = _special(r"-(?=#)", r"\|(?=\|)|(?<=\|)\||<(?=[#:]\S|/[^>\n]*:\d|[a-z]+:\S)")
    inner_fence = re.compile(r"``(?=`)")

    def restyle(self, runs: Runs) -> Runs:
        # Discord does not accept an address as a label.
        bare = (Run(text, tuple(mark for mark in marks if mark in STYLES or mark != text)) for text, marks in runs)
        return super().restyle(tuple(bare))

    def escape(self, text: str, line_start: bool) -> str:
        return super().escape(defuse(_DISCORD_MENTION, text), line_start)


class SlackWriter(MarkdownWriter):
    has_tables = True
    heading_levels = 6
    indents_code = True
    rule = "___"
    special = _special(r"[-=](?=[-=|:]*(?!\S))|[|:](?=[-|:]*(?!\S))", r"(?<=\]):|<(?=[A-Za-z/?])|&(?=#?\w+;)")
    inner_fence = re.compile(r"^[ \t]*(?=```)", re.M)

    def row(self, block: Block, *, first: bool) -> str:
        cells = (self.inline(cell).replace("|", "\\|").replace("\n", " ") for cell in block.cells)
        row = f"| {' | '.join(cells)} |"
        if not first:
            return row
        rule = "|" + "".join(
            {"l": ":--|", "c": ":-:|", "r": "--:|", "-": "---|"}[side] for side in block.path[-1].label
        )
        return f"{row}\n{rule}" if block.header else f"{'| ' * len(block.cells)}|\n{rule}\n{row}"


def defuse(pings: re.Pattern[str] | None, text: str) -> str:
    """Put an invisible character after the sign that starts each mention."""
    if pings is None or ("@" not in text and "<" not in text):
        return text
    return pings.sub(lambda found: found[0][0] + ZERO_WIDTH + found[0][1:] if found["ping"] else found[0], text)


def _utf16(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def _telegram_size(text: str, plain: str) -> tuple[int, ...]:
    shown = _utf16(_TAG.sub("", text)) - 4 * text.count("&amp;") - 3 * (text.count("&lt;") + text.count("&gt;"))
    entities = text.count("<") - text.count("</") - text.count("<code class")
    return shown, _utf16(plain), entities, len(text.encode())


@dataclass(frozen=True)
class Rules:
    writer: Writer
    limits: tuple[int, ...]
    size: Callable[[str, str], tuple[int, ...]]
    """Of a stretch of text and its plain form, for each limit. A page's size is the sum over its stretches."""
    pings: re.Pattern[str] | None = None
    """Defused in the plain form, and in the text as well unless the writer has a better way."""
    writer_defuses: bool = False
    append_only: bool = False
    """Text once shown should not move to the next page."""


RULES: dict[Dialect, Rules] = {
    "telegram": Rules(TelegramWriter(), (4096, 4096, 100, 32_768), _telegram_size, _TELEGRAM_MENTION, True),
    "discord": Rules(DiscordWriter(), (2000, 2000), lambda *both: tuple(map(_utf16, both)), _DISCORD_MENTION, True),
    "slack": Rules(
        SlackWriter(),
        (9000, 9000),
        lambda text, plain: (len(text.encode()), len(plain.encode())),
        re.compile(r"(?P<ping><(?=[!@#])|@(?=(?:channel|here|everyone)\b))"),
        append_only=True,
    ),
    # An edit holds both forms twice, and an event has 65,536 bytes.
    "matrix": Rules(
        HtmlWriter(aligned=False),
        (24_000,),
        lambda text, plain: (len(json.dumps(text + plain)) - 2,),
        re.compile(r"(?P<ping>@)(?=room(?![a-z0-9]))", re.I),
    ),
    "web": Rules(HtmlWriter(aligned=True), (32_000, 32_000), lambda text, plain: (len(text), len(plain))),
}

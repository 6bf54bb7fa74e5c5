"""Pieces as Markdown again, with everything escaped that is not meant as markup."""

import re
from typing import ClassVar

from channels.markup.as_lines import LineRenderer
from channels.markup.pieces import BOLD, CODE, ITALIC, STRIKE, STYLES, Box, Path, Spans, TextSpan, link_of
from channels.markup.renderer import ZERO_WIDTH


class MarkdownRenderer(LineRenderer):
    """Escapes depend on one word alone, so that text can be written a word at a time."""

    bullet = "- "
    tags: ClassVar = {BOLD: ("**", "**"), ITALIC: ("*", "*"), STRIKE: ("~~", "~~")}
    special: re.Pattern[str]
    inner_fence: re.Pattern[str]

    def marker(self, item: Box) -> str:
        if item.number is None:
            return self.bullet
        # The platform counts the items itself. A change of sign starts a new list, so a jump is shown.
        return f"{item.number}) " if item.jumps % 2 else f"{item.number}. "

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

    def restyle(self, spans: Spans) -> Spans:
        # Control characters stand for what must be escaped only in a label or before one.
        return tuple(
            TextSpan(span.text.replace("[", "\1").replace("]", "\2"), span.marks)
            if link_of(span.marks) and CODE not in span.marks
            else span
            for span in spans
        )

    def inline(self, spans: Spans, *, line_start: bool = False) -> str:
        text = super().inline(spans, line_start=line_start)
        return text.replace("\1", "\\[").replace("\2", "\\]").replace("!\3", "\\!").replace("\3", "")

    def escape(self, text: str, line_start: bool) -> str:
        return self.special.sub(_escaped, ("\n" if line_start else " ") + text)[1:]


def _escaped(found: re.Match[str]) -> str:
    return found["kept"] or f"{found[0][:-1]}\\{found[0][-1]}"


def special_characters(line_start: str, anywhere: str, kept: str = "(?!)") -> re.Pattern[str]:
    """Matches up to a character that needs a backslash, or text that is to be `kept` as it is."""
    return re.compile(
        rf"\n[ \t]*(?:[0-9]+[.)](?!\S)|[-+*](?!\S)|#(?=#*(?!\S))|>|{line_start})"
        rf"|(?=[:`\\*_~(|<&])(?:(?P<kept>{kept})|`|\\(?![A-Za-z0-9])|(?<=\S)\*|\*(?=\S)"
        rf"|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|(?<=[~\0])~|~(?=[~\0])|(?<=\])\(|{anywhere})"
    )

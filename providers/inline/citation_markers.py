"""Removes the markers with which some models point at search results. Only their makers' own apps can show them."""

import re

from providers.inline.scanning import CodeRanges

# OpenAI's models write U+E200, a kind, arguments that each begin with U+E202, and U+E201. Or they write 【4:0†source】.
_MARKER = re.compile(
    r"\ue200[a-z_]++\ue202[^\ue200\ue201\n]*+(?:\ue201|\Z)|【[\w:.-]{1,40}+†[^【】\n]{0,200}+(?:】|\Z)"
)
_BEGINNING = re.compile(r"(?:\ue200[a-z_]*|【[a-z0-9:.-]*)\Z")
_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]*", ?"([^"]*)"')


def without_citation_markers(text: str, *, growing: bool = False) -> str:
    if "\ue200" not in text and "【" not in text:
        return text
    code = CodeRanges(text)

    def replacement(marker: re.Match[str]) -> str:
        if marker.start() in code:
            return marker[0]
        # A marker of this kind stands for a name that is part of the sentence.
        entity = _ENTITY.match(marker[0])
        return entity[1] if entity else ""

    text = _MARKER.sub(replacement, text)
    beginning = _BEGINNING.search(text, max(0, len(text) - 50)) if growing else None
    return text[: beginning.start()] if beginning else text

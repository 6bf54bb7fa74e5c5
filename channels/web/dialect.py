"""The HTML that the web chat shows, with formulas as MathML."""

import html
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from channels.markup.as_html import HtmlRenderer
from channels.markup.dialect import Dialect
from channels.markup.maths import mathml
from channels.markup.pieces import Box

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_MATH_TAG = re.compile(r"m[a-z]+|none")
_MATH_ATTRIBUTES = {
    *("accent", "accentunder", "depth", "display", "displaystyle", "form", "height", "largeop", "linethickness"),
    *("lspace", "mathvariant", "maxsize", "minsize", "movablelimits", "notation", "rspace", "scriptlevel", "stretchy"),
    *("symmetric", "width"),
}
# The page's content security policy allows no `style` attribute, so the style sheet has a class for each of these.
_MATH_STYLES = re.compile(r"(text-align): ?(left|right)|(border)-(left|right|top|bottom)")


class WebRenderer(HtmlRenderer):
    has_maths = True

    def formula(self, tex: str, *, display: bool) -> str:
        if markup := _typeset(tex, display):
            return markup
        return self.code_block(tex) if display else self.code_span(tex)

    def item(self, box: Box) -> str:
        return '<li class="task">' if box.task else "<li>"


@lru_cache(maxsize=128)
def _typeset(tex: str, display: bool) -> str | None:
    root = mathml(tex, display=display)
    return None if root is None else _markup(root)


def _markup(element: "Element") -> str:
    """Only MathML's own tags and their attributes for layout are let into the page."""
    content = html.escape(element.text or "", quote=False)
    content += "".join(_markup(child) + html.escape(child.tail or "", quote=False) for child in element)
    if not _MATH_TAG.fullmatch(element.tag):
        return content
    attributes = {name: value for name, value in element.items() if name in _MATH_ATTRIBUTES}
    if styles := _MATH_STYLES.findall(element.get("style", "")):
        attributes["class"] = " ".join("-".join(filter(None, style)) for style in styles)
    opening = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<{element.tag}{opening}>{content}</{element.tag}>"


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text), len(plain)


# MathML is many times as long as what it shows, so the markup gets more room than the text.
DIALECT = Dialect(WebRenderer(aligned=True), (240_000, 120_000), _size)

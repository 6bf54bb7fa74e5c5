"""The HTML that the web chat shows."""

from channels.markup.as_html import HtmlRenderer
from channels.markup.dialect import Dialect


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text), len(plain)


DIALECT = Dialect(HtmlRenderer(aligned=True), (32_000, 32_000), _size)

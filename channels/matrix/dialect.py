"""The HTML of a Matrix message's `formatted_body`."""

import html
import json
import re

from channels.markup.as_html import HtmlRenderer
from channels.markup.dialect import Dialect
from channels.markup.maths import as_unicode

_MENTION = re.compile(r"(?P<ping>@)(?=room(?![a-z0-9]))", re.I)


class MatrixRenderer(HtmlRenderer):
    has_maths = True

    def formula(self, tex: str, *, display: bool) -> str:
        """A client that typesets maths reads the attribute, and any other shows what is inside."""
        if text := as_unicode(tex):
            fallback = self.escape(text, False)
        else:
            fallback = self.code_block(tex) if display else self.code_span(tex)
        tag = "div" if display else "span"
        return f'<{tag} data-mx-maths="{html.escape(tex)}">{fallback}</{tag}>'


def _size(text: str, plain: str) -> tuple[int, ...]:
    return (len(json.dumps(text + plain)) - 2,)


# An edit holds both forms twice, and an event has 65,536 bytes.
DIALECT = Dialect(MatrixRenderer(aligned=False), (24_000,), _size, _MENTION)

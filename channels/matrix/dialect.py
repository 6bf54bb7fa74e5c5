"""The HTML of a Matrix message's `formatted_body`."""

import json
import re

from channels.markup.as_html import HtmlRenderer
from channels.markup.dialect import Dialect

_MENTION = re.compile(r"(?P<ping>@)(?=room(?![a-z0-9]))", re.I)


def _size(text: str, plain: str) -> tuple[int, ...]:
    return (len(json.dumps(text + plain)) - 2,)


# An edit holds both forms twice, and an event has 65,536 bytes.
DIALECT = Dialect(HtmlRenderer(aligned=False), (24_000,), _size, _MENTION)

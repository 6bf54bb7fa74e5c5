"""One line of `draftwire doctor`. Channels, tools and the store all report in this form."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    message: str
    """For a fault, also how to mend it."""

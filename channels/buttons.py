"""A message's buttons. They are apart from the adapter protocol, so that reading the store does not import aiohttp."""

from typing import NamedTuple


class Button(NamedTuple):
    label: str
    command: str
    """Comes back in a `Click`. At most 64 ASCII characters."""

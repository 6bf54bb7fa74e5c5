"""The list of models' prices that comes inside genai-prices."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

_CLOSED_MODEL = re.compile(r"gpt-(?!oss)|chatgpt-|o\d|claude-|gemini-|grok-|whisper-1$|tts-1")
"""Only their makers can run these, so any other server that offers one passes the call on, at the maker's price."""
_LOCAL_HOST = re.compile(r"[^.]*|[\d.]+|.*\.(local|localhost|internal|lan|svc)")


def may_be_listed(model: str, address: str) -> bool:
    """The list takes over 20 MB, so it is not loaded for a model that it could not price."""
    return bool(_CLOSED_MODEL.match(_bare_name(model))) or not _LOCAL_HOST.fullmatch(urlsplit(address).hostname or "")


@cache
def load_list() -> None:
    """It is slow, so call it away from the event loop. Nothing is fetched."""
    from genai_prices import Usage, calc_price

    calc_price(Usage(input_tokens=1), "gpt-4o")


def listed_cost(model: str, address: str, units: Mapping[str, Any], when: datetime | None = None) -> float | None:
    """In US dollars, for `units` by the list's names for them. None if the list does not have the model."""
    if not may_be_listed(model, address):
        return None
    from genai_prices import Usage, calc_price

    ways: list[tuple[str, str | None]] = [(model, address)] if address else []
    if _CLOSED_MODEL.match(name := _bare_name(model)):
        ways.append((name, None))
        # The list knows these two only by their maker's address.
        ways += [(name, "https://api.openai.com")] if name.startswith(("whisper-", "tts-")) else []
    for known_as, url in ways:
        try:
            price = calc_price(Usage(**units), known_as, provider_api_url=url, genai_request_timestamp=when)
        except (LookupError, ValueError):
            continue
        return float(price.total_price)
    return None


def _bare_name(model: str) -> str:
    return model.lower().rpartition("/")[2]

"""What a call costs: by the operator's own prices, or else by the list that comes inside genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from yarl import URL

from config.schema.accounting import PriceSettings
from gateway.store.usage import Call

IN_PROCESS = "in process"
"""The address of a model that the gateway runs itself, which costs nothing."""
_CLOSED_MODEL = re.compile(r"gpt-(?!oss)|chatgpt-|o\d|claude-|gemini-|grok-|whisper-1$|tts-1")
"""Only their makers can run these, so any other server that offers one passes the call on, at the maker's price."""
_LOCAL_HOST = re.compile(r"[^.]*|[\d.]+|.*\.(local|localhost|internal|lan|svc)")


def needs_list(call: Call, own: Mapping[str, PriceSettings]) -> bool:
    """The list takes over 20 MB, so it is not loaded for a call that it could not price."""
    if call.address == IN_PROCESS or _own_price(call, own) or not _units(call):
        return False
    return bool(_CLOSED_MODEL.match(_bare_name(call))) or not _LOCAL_HOST.fullmatch(URL(call.address).host or "")


@cache
def load_list() -> None:
    """It is slow, so call it away from the event loop. Nothing is fetched."""
    from genai_prices import Usage, calc_price

    calc_price(Usage(input_tokens=1), "gpt-4o")


def cost_of(call: Call, own: Mapping[str, PriceSettings], *, use_list: bool) -> float | None:
    """In US dollars. None if the price is unknown."""
    if price := _own_price(call, own):
        return _own_cost(call, price)
    if call.address == IN_PROCESS:
        return 0.0
    return _listed_cost(call) if use_list and needs_list(call, own) else None


def _own_price(call: Call, own: Mapping[str, PriceSettings]) -> PriceSettings | None:
    return own.get(call.provider) or own.get(call.model)


def _own_cost(call: Call, price: PriceSettings) -> float | None:
    if call.audio_seconds and price.audio_usd_per_minute is not None:
        return call.audio_seconds / 60 * price.audio_usd_per_minute
    if call.characters and price.speech_usd_per_mchar is not None:
        return call.characters * price.speech_usd_per_mchar / 1e6
    read, written = price.input_usd_per_mtok, price.output_usd_per_mtok
    if read is None or written is None or not call.input_tokens + call.output_tokens:
        return None
    cost = call.input_tokens * read + call.output_tokens * written
    if price.cache_read_usd_per_mtok is not None:
        cost += call.cache_read_tokens * (price.cache_read_usd_per_mtok - read)
    if price.cache_write_usd_per_mtok is not None:
        cost += call.cache_write_tokens * (price.cache_write_usd_per_mtok - read)
    return cost / 1e6


def _listed_cost(call: Call) -> float | None:
    from genai_prices import Usage, calc_price

    units, when = Usage(**_units(call)), datetime.fromtimestamp(call.started_at, UTC)
    ways: list[tuple[str, str | None]] = [(call.model, call.address)] if call.address else []
    if _CLOSED_MODEL.match(name := _bare_name(call)):
        ways.append((name, None))
        # The list knows these two only by their maker's address.
        ways += [(name, "https://api.openai.com")] if name.startswith(("whisper-", "tts-")) else []
    for model, address in ways:
        try:
            cost = calc_price(units, model, provider_api_url=address, genai_request_timestamp=when).total_price
        except (LookupError, ValueError):
            continue
        # A speech model that is billed in units which its server did not report is not free.
        return float(cost) if cost or call.purpose in ("answer", "summary") else None
    return None


def _bare_name(call: Call) -> str:
    return call.model.lower().rpartition("/")[2]


def _units(call: Call) -> dict[str, Any]:
    """By the list's names for them."""
    units = {
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cache_read_tokens": call.cache_read_tokens,
        "cache_write_tokens": call.cache_write_tokens,
        "input_audio_tokens": call.input_tokens if call.purpose == "transcription" else 0,
        "audio_seconds": call.audio_seconds,
        "input_audio_seconds": call.audio_seconds,
        "input_characters": call.characters,
    }
    return {name: amount for name, amount in units.items() if amount}

"""What a call costs: by the operator's own prices, or else by the list that comes inside genai-prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from config.price_list import listed_cost, may_be_listed
from config.schema.accounting import PriceSettings
from gateway.store.usage import Call

IN_PROCESS = "in process"
"""The address of a model that the gateway runs itself, which costs nothing."""
MAX_REPORTED_USD = 1_000_000.0
"""An agent may report anything, and a number that the store refuses would cost other calls their rows."""


def needs_list(call: Call, own: Mapping[str, PriceSettings]) -> bool:
    if call.address == IN_PROCESS or _own_price(call, own) or not _units(call):
        return False
    return may_be_listed(call.model, call.address)


def cost_of(call: Call, own: Mapping[str, PriceSettings], *, use_list: bool) -> float | None:
    """In US dollars. None if the price is unknown."""
    if price := _own_price(call, own):
        return _own_cost(call, price)
    if call.reported_usd is not None:
        return min(call.reported_usd, MAX_REPORTED_USD)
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
    cost = listed_cost(call.model, call.address, _units(call), datetime.fromtimestamp(call.started_at, UTC))
    # A speech model that is billed in units which its server did not report is not free.
    return cost if cost or call.purpose in ("answer", "summary") else None


def _units(call: Call) -> dict[str, Any]:
    """By the list's names for them."""
    units = {
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cache_read_tokens": call.cache_read_tokens,
        "cache_write_tokens": call.cache_write_tokens,
        "input_audio_tokens": call.input_tokens if call.purpose == "transcription" else 0,
        "output_audio_tokens": call.output_audio_tokens,
        "audio_seconds": call.audio_seconds,
        "input_audio_seconds": call.audio_seconds,
        "input_characters": call.characters,
    }
    return {name: amount for name, amount in units.items() if amount}

"""What OpenAI's models accept, in either of its two APIs."""

import re

from providers.wire import Request

_REASONS_BY_DEFAULT = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_ALWAYS_REASONS = re.compile(r"gpt-[\d.]+-astra")


def reasons_by_default(model: str) -> bool:
    """Such a model takes a temperature, and tools in Chat Completions, only with its reasoning switched off."""
    return bool(_REASONS_BY_DEFAULT.match(model))


def always_reasons(model: str) -> bool:
    return bool(_ALWAYS_REASONS.match(model))


def effort_for(request: Request) -> str | None:
    """The configured effort, or the nearest that the model has."""
    effort = request.settings.reasoning_effort
    return "low" if effort in ("none", "minimal") and always_reasons(request.model) else effort


def temperature_for(request: Request, effort: str | None) -> float | None:
    return None if reasons_by_default(request.model) and effort != "none" else request.settings.temperature

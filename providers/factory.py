"""From settings to a provider."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from config.schema.providers import ProviderSettings
from providers.base import Provider
from providers.formats.openai_models import always_reasons, reasons_by_default
from providers.http.remote import RemoteProvider


def create_provider(settings: Mapping[str, Any] | ProviderSettings) -> Provider:
    """Takes the keys of one entry under `providers`. No connection is made until the first call."""
    checked = ProviderSettings.model_validate(settings)
    if _needs_responses_api(checked):
        checked = checked.model_copy(update={"type": "openai_responses"})
    return RemoteProvider(checked, import_module(f"providers.formats.{checked.type}").FORMAT)


def _needs_responses_api(settings: ProviderSettings) -> bool:
    """OpenAI's Chat Completions refuses tools to its newer models while they reason, and its Responses API does not."""
    is_openai = settings.base_url is None or "//api.openai.com/" in f"{settings.base_url}/"
    # These two are written for one API, and would break the other.
    if settings.type != "openai_compatible" or not is_openai or settings.extra_body or settings.server_tools:
        return False
    is_asked_to_reason = settings.reasoning_effort not in (None, "none")
    return always_reasons(settings.model) or (reasons_by_default(settings.model) and is_asked_to_reason)

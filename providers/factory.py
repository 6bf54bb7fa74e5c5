"""From settings to a provider."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from config.schema.providers import ProviderSettings
from providers.base import Provider
from providers.http.remote import RemoteProvider


def create_provider(settings: Mapping[str, Any] | ProviderSettings) -> Provider:
    """Takes the keys of one entry under `providers`. No connection is made until the first call."""
    checked = ProviderSettings.model_validate(settings)
    return RemoteProvider(checked, import_module(f"providers.formats.{checked.type}").FORMAT)

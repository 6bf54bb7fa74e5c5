"""Settings that come from well-known variables."""

import re
from collections.abc import Mapping
from typing import Any

from config.loading.document import Document
from config.loading.variables import Unreadable, Variables
from config.mistakes import Key, Mistake, Place
from config.platform import Platforms

DEFAULTS = {
    ("server", "host"): "DRAFTWIRE_HOST",
    ("server", "port"): "DRAFTWIRE_PORT",
    ("server", "token"): "DRAFTWIRE_TOKEN",
    ("storage", "url"): "DRAFTWIRE_STORAGE_URL",
}
PROVIDERS = {
    "openai_compatible": {"api_key": "OPENAI_API_KEY", "base_url": "OPENAI_BASE_URL"},
    "anthropic": {"api_key": "ANTHROPIC_API_KEY"},
    "gemini": {"api_key": "GEMINI_API_KEY"},
    "ollama": {"base_url": "OLLAMA_HOST"},
}
MODELS = {
    "openai_compatible": "gpt-5.6-luna",
    "anthropic": "claude-sonnet-5-6",
    "gemini": "gemini-flash-latest",
    "ollama": "llama3.2",
}
MODEL_NAMES = {"anthropic": "claude", "gemini": "gemini", "ollama": r"llama|[\w.-]+:[\w.-]+$"}


class Environment:
    """Adds to a document. The place of each key that it adds is the variable that set it."""

    def __init__(self, variables: Variables, document: Document) -> None:
        self.variables, self.document = variables, document
        self.notes: list[str] = []

    def add_defaults(self) -> None:
        for (section, key), name in DEFAULTS.items():
            given = self.document.data.get(section) or {}
            if isinstance(given, dict) and not given.get(key) and (value := self._get((section, key), name)):
                self.document.data[section] = given | {key: value}

    def add_channels(self, platforms: Platforms) -> None:
        channels: dict[str, Any] = {}
        for kind, platform in platforms.items():
            names = platform.variables
            if platform.default_as:
                channels[kind] = {}
                self.notes.append(f"Channel {kind}, {platform.default_as}.")
            if not (found := self._found(("channels", kind), names)):
                continue
            if missing := [name for key, name in names.items() if key not in found]:
                self.document.mistakes.append(Mistake(("channels", kind), f"set {missing[0]} too"))
                continue
            channels[kind] = found | {"allow_from": self._get(("channels", kind, "allow_from"), "DRAFTWIRE_ALLOW_FROM")}
            self.notes.append(f"Channel {kind}, from {' and '.join(names.values())}.")
        self.document.data["channels"] = channels

    def add_model(self) -> bool:
        """Tells whether any variable names one."""
        model = self._get(("providers", "main", "model"), "DRAFTWIRE_MODEL")
        offered = [kind for kind, names in PROVIDERS.items() if self._found(("providers", kind), names)]
        if not offered:
            names = "OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY or OLLAMA_HOST"
            self.notes.append(f"No model, so a scripted tour answers. For a real one set {names}.")
            return False
        kind = next(
            (kind for kind in offered if kind in MODEL_NAMES and re.match(MODEL_NAMES[kind], model)), offered[0]
        )
        found = self._found(("providers", "main"), PROVIDERS[kind])
        origin = " and ".join(PROVIDERS[kind][key] for key in found)
        if kind == "ollama" and "://" not in (host := found["base_url"].rstrip("/")):
            host = f"127.0.0.1{host}" if host.startswith(":") else host
            found["base_url"] = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"
        self.document.data["providers"] = {"main": found | {"type": kind, "model": model or MODELS[kind]}}
        hint = "" if model else " DRAFTWIRE_MODEL picks another."
        self.notes.append(f"Model {model or MODELS[kind]} ({kind}), from {origin}.{hint}")
        return True

    def _found(self, parent: Key, names: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, name in names.items() if (value := self._get((*parent, key), name))}

    def _get(self, key: Key, name: str) -> str:
        self.document.places[key] = Place(name)
        try:
            return self.variables.get(name)
        except Unreadable as error:
            self.document.mistakes.append(Mistake((), str(error), Place(name)))
            return ""

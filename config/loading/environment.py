"""Settings that come from well-known variables."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from config.loading.document import Document
from config.loading.variables import Unreadable, Variables
from config.mistakes import Key, Mistake, Place
from config.platform import Platforms


class Vendor(NamedTuple):
    type: str
    default_model: str
    model_names: str | None
    """A pattern for the names that are plainly this vendor's."""
    chosen_by: Mapping[str, str]
    """The variable for each key. Any one of them makes the vendor available."""
    optional: Mapping[str, str]
    """Variables that are read only once the vendor is chosen."""


DEFAULTS = {
    ("server", "host"): "DRAFTWIRE_HOST",
    ("server", "port"): "DRAFTWIRE_PORT",
    ("server", "token"): "DRAFTWIRE_TOKEN",
    ("storage", "url"): "DRAFTWIRE_STORAGE_URL",
}
_GEMINI = Vendor(
    type="gemini",
    default_model="gemini-flash-latest",
    model_names="gemini",
    chosen_by={"api_key": "GEMINI_API_KEY"},
    optional={"base_url": "GOOGLE_GEMINI_BASE_URL"},
)
VENDORS = (
    Vendor(
        type="openai_compatible",
        default_model="gpt-5.6-luna",
        model_names=None,
        chosen_by={"api_key": "OPENAI_API_KEY", "base_url": "OPENAI_BASE_URL"},
        optional={},
    ),
    Vendor(
        type="anthropic",
        default_model="claude-sonnet-5-6",
        model_names="claude",
        chosen_by={"api_key": "ANTHROPIC_API_KEY"},
        optional={"base_url": "ANTHROPIC_BASE_URL"},
    ),
    _GEMINI,
    Vendor(
        type="ollama",
        default_model="llama3.2",
        model_names=r"llama|[\w.-]+:[\w.-]+$",
        chosen_by={"base_url": "OLLAMA_HOST"},
        optional={"api_key": "OLLAMA_API_KEY"},
    ),
    # This key is often set for Google's other services, so it comes last.
    _GEMINI._replace(chosen_by={"api_key": "GOOGLE_API_KEY"}),
)
NEEDS_RESPONSES_API = re.compile(r"gpt-([6-9]|\d\d)|(gpt-|o\d).*-(pro|codex)\b")
"""OpenAI's models that cannot call tools on Chat Completions, or only with their reasoning turned off."""


class Environment:
    """Adds to a document. The place of each key that it adds is the variable that set it."""

    def __init__(self, variables: Variables, document: Document) -> None:
        self.variables, self.document = variables, document
        self.notes: list[str] = []

    def add_defaults(self) -> None:
        for (section, key), name in DEFAULTS.items():
            given = self.document.data.get(section) or {}
            if not isinstance(given, dict) or given.get(key):
                continue
            if found := self._found((section,), {key: name}):
                self.document.data[section] = given | found

    def add_channels(self, platforms: Platforms) -> None:
        channels: dict[str, Any] = {}
        for kind, platform in platforms.items():
            at = ("channels", kind)
            found = self._found(at, platform.variables)
            missing = [name for key, name in platform.variables.items() if key not in found]
            if platform.default_as:
                channels[kind] = found
                self.notes.append(f"Channel {kind}, {platform.default_as}.")
            elif found and missing:
                self.document.mistakes.append(Mistake(at, f"set {missing[0]} too"))
            elif found:
                channels[kind] = found | self._found(at, {"allow_from": "DRAFTWIRE_ALLOW_FROM"})
                self.notes.append(f"Channel {kind}, from {' and '.join(platform.variables.values())}.")
        self.document.data["channels"] = channels

    def add_model(self) -> bool:
        """Adds the provider `main`, and tells whether any variable named one."""
        at = ("providers", "main")
        asked = self._get((*at, "model"), "DRAFTWIRE_MODEL")
        available = [vendor for vendor in VENDORS if self._found(at, vendor.chosen_by)]
        if not available:
            names = "OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY or OLLAMA_HOST"
            self.notes.append(f"No model, so a scripted tour answers. For a real one set {names}.")
            return False
        fitting = [vendor for vendor in available if vendor.model_names and re.match(vendor.model_names, asked)]
        vendor = (fitting or available)[0]
        variables = {**vendor.chosen_by, **vendor.optional}
        found = self._found(at, variables)
        kind, model = vendor.type, asked or vendor.default_model
        if kind == "ollama":
            found["base_url"] = _ollama_url(found["base_url"])
        # Another server at OPENAI_BASE_URL may not have the Responses API at all.
        at_openai = found.get("base_url", "https://api.openai.com").startswith("https://api.openai.com")
        if kind == "openai_compatible" and at_openai and NEEDS_RESPONSES_API.match(model):
            kind = "openai_responses"
        self.document.data["providers"] = {"main": found | {"type": kind, "model": model}}
        origin = " and ".join(variables[key] for key in found)
        hint = "" if asked else " DRAFTWIRE_MODEL picks another."
        self.notes.append(f"Model {model} ({kind}), from {origin}.{hint}")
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


def _ollama_url(value: str) -> str:
    """Reads OLLAMA_HOST as Ollama does: the scheme, the host and the port may each be left out."""
    if "://" in value:
        return value
    address, slash, path = value.rstrip("/").partition("/")
    if address == "ollama.com":
        return f"https://{address}{slash}{path}"
    if address.count(":") > 1 and not address.startswith("["):  # A bare IPv6 address.
        address = f"[{address}]"
    if address.startswith(":"):
        address = f"127.0.0.1{address}"
    if not re.search(r":\d+$", address):
        address = f"{address}:11434"
    return f"http://{address}{slash}{path}"

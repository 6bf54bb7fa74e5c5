"""Settings that come from well-known variables."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from pydantic import Field
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

from config.loading.document import ConfigDocument
from config.loading.variables import UnreadableSource, Variables
from config.mistakes import Key, Mistake, Position
from config.platform import Platforms


class _Source(EnvSettingsSource):
    """Looks a variable up as the configuration file's are: also in `.env`, and in the file that `<name>_FILE` names."""

    look_up: Callable[[str, str], str]
    """Takes the field's name and the variable's."""

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[str | None, str, bool]:
        name = str(field.validation_alias or self.env_prefix + field_name).upper()
        return self.look_up(field_name, name) or None, str(field.validation_alias or field_name), False


class KnownVariables(BaseSettings):
    """A group of variables. Each field is named as the key that it sets."""

    @classmethod
    def settings_customise_sources(cls, settings_cls: type[BaseSettings], *_: Any, **usual: Any) -> tuple[_Source]:
        source = _Source(settings_cls)
        source.look_up = usual["init_settings"].init_kwargs["look_up"]
        return (source,)


class ServerVariables(KnownVariables, env_prefix="DRAFTWIRE_"):
    host: str = ""
    port: str = ""
    token: str = ""
    admin_token: str = ""


class StorageVariables(KnownVariables, env_prefix="DRAFTWIRE_STORAGE_"):
    url: str = ""


class ModelVariables(KnownVariables, env_prefix="DRAFTWIRE_"):
    model: str = ""


class AccessVariables(KnownVariables, env_prefix="DRAFTWIRE_"):
    allow_from: str = ""


class Vendor(KnownVariables):
    api_key: str = ""
    base_url: str = ""

    type: ClassVar[str]
    default_model: ClassVar[str]
    model_names: ClassVar[str | None] = None
    """A pattern for the names that are plainly this vendor's."""
    chosen_by: ClassVar[tuple[str, ...]] = ("api_key",)
    """Any one of these makes the vendor available. The others are read only once it is chosen."""


class OpenAi(Vendor, env_prefix="OPENAI_"):
    type = "openai_compatible"
    default_model = "gpt-5.6-luna"
    chosen_by = ("api_key", "base_url")


class Anthropic(Vendor, env_prefix="ANTHROPIC_"):
    type = "anthropic"
    default_model = "claude-sonnet-5-6"
    model_names = "claude"


class Gemini(Vendor, env_prefix="GEMINI_"):
    base_url: str = Field("", validation_alias="GOOGLE_GEMINI_BASE_URL")

    type = "gemini"
    default_model = "gemini-flash-latest"
    model_names = "gemini"


class Ollama(Vendor, env_prefix="OLLAMA_"):
    base_url: str = Field("", validation_alias="OLLAMA_HOST")

    type = "ollama"
    default_model = "llama3.2"
    model_names = r"llama|[\w.-]+:[\w.-]+$"
    chosen_by = ("base_url",)


class Google(Gemini, env_prefix="GOOGLE_"):
    """This key is often set for Google's other services, so it comes last."""


VENDORS = (OpenAi, Anthropic, Gemini, Ollama, Google)
DEFAULTS: dict[str, type[KnownVariables]] = {"server": ServerVariables, "storage": StorageVariables}
NEEDS_RESPONSES_API = re.compile(r"gpt-([6-9]|\d\d)|(gpt-|o\d).*-(pro|codex)\b")
"""OpenAI's models that cannot call tools on Chat Completions, or only with their reasoning turned off."""


class Environment:
    """Adds to a document. The place of each key that it adds is the variable that set it."""

    def __init__(self, variables: Variables, document: ConfigDocument) -> None:
        self.variables = variables
        self.document = document
        self.notes: list[str] = []

    def add_defaults(self) -> None:
        for section, group in DEFAULTS.items():
            if isinstance(given := self.document.data.get(section) or {}, dict):
                unset = [key for key in group.model_fields if not given.get(key)]
                if found := self._read((section,), group, unset):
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
                channels[kind] = found | self._read(at, AccessVariables)
                self.notes.append(f"Channel {kind}, from {' and '.join(platform.variables.values())}.")
        self.document.data["channels"] = channels

    def add_model(self) -> bool:
        """Adds the provider `main`, and tells whether any variable named one."""
        at = ("providers", "main")
        asked = self._read(at, ModelVariables).get("model", "")
        available = [vendor for vendor in VENDORS if self._read(at, vendor, vendor.chosen_by)]
        if not available:
            names = "OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY or OLLAMA_HOST"
            self.notes.append(f"No model, so a scripted tour answers. For a real one set {names}.")
            return False
        fitting = [vendor for vendor in available if vendor.model_names and re.match(vendor.model_names, asked)]
        vendor = (fitting or available)[0]
        found = self._read(at, vendor)
        kind, model = vendor.type, asked or vendor.default_model
        if kind == "ollama":
            found["base_url"] = _ollama_url(found["base_url"])
        # Another server at OPENAI_BASE_URL may not have the Responses API at all.
        at_openai = found.get("base_url", "https://api.openai.com").startswith("https://api.openai.com")
        if kind == "openai_compatible" and at_openai and NEEDS_RESPONSES_API.match(model):
            kind = "openai_responses"
        self.document.data["providers"] = {"main": found | {"type": kind, "model": model}}
        origin = " and ".join(
            self.document.places[(*at, key)][0] for key in sorted(found, key=lambda key: key not in vendor.chosen_by)
        )
        hint = "" if asked else " DRAFTWIRE_MODEL picks another."
        self.notes.append(f"Model {model} ({kind}), from {origin}.{hint}")
        return True

    def _read(self, parent: Key, group: type[KnownVariables], keys: Collection[str] | None = None) -> dict[str, str]:
        """The values of a group's variables that are set, or of those for `keys` only."""

        def look_up(key: str, name: str) -> str:
            return self._get((*parent, key), name) if keys is None or key in keys else ""

        return group(look_up=look_up).model_dump(exclude_defaults=True)  # type: ignore[call-arg]

    def _found(self, parent: Key, names: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, name in names.items() if (value := self._get((*parent, key), name))}

    def _get(self, key: Key, name: str) -> str:
        self.document.places[key] = Position(name)
        try:
            return self.variables.get(name)
        except UnreadableSource as error:
            self.document.mistakes.append(Mistake((), str(error), Position(name)))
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

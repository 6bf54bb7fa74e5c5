"""Writes the docs' pages that follow from the schema. Run `python -m scripts.reference` in the project's root."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import to_json

from channels.registry import installed_platforms
from config.schema.accounting import PriceSettings, TracingSettings
from config.schema.agents import AgentSettings, ToolRule
from config.schema.api import ApiSettings, ClientSettings, HookSettings
from config.schema.channels import ChannelSettings, ChatSettings, Limits
from config.schema.knowledge import KnowledgeSettings
from config.schema.providers import ProviderSettings
from config.schema.root import LoggingSettings, RecoverySettings, ServerSettings, Settings, StorageSettings
from config.schema.schedules import ScheduleSettings
from config.schema.speech import SpeakSettings, SpeechSettings, TranscribeSettings
from config.schema.tools import FetchUrlSettings, McpServerSettings, OAuthSettings, ToolSettings

GENERATED = "<!-- Generated from the schema by `python -m scripts.reference`. Do not edit this page. -->"
CHANNEL_TYPES = {name: platform.settings for name, platform in installed_platforms().items()}
SECTIONS: dict[str, type[BaseModel]] = {
    "The top level": Settings,
    "`providers.<name>`": ProviderSettings,
    "`agents.<name>`": AgentSettings,
    "`agents.<name>.tool_policy.<tool>`": ToolRule,
    "`knowledge.<name>`": KnowledgeSettings,
    "`tools`": ToolSettings,
    "`tools.mcp.<name>`": McpServerSettings,
    "`tools.mcp.<name>.oauth`": OAuthSettings,
    "`tools.fetch_url`": FetchUrlSettings,
    "`channels.<name>`, on every platform": ChannelSettings,
    **{f"`channels.<name>` with `type: {kind}`": model for kind, model in CHANNEL_TYPES.items()},
    "`channels.<name>.chats.<id>`": ChatSettings,
    "`channels.<name>.limits`": Limits,
    "`speech`": SpeechSettings,
    "`speech.transcribe`": TranscribeSettings,
    "`speech.speak`": SpeakSettings,
    "`api`": ApiSettings,
    "`api.clients.<name>`": ClientSettings,
    "`api.clients.<name>.hook`": HookSettings,
    "`schedules.<name>`": ScheduleSettings,
    "`prices.<name>`": PriceSettings,
    "`server`": ServerSettings,
    "`storage`": StorageSettings,
    "`recovery`": RecoverySettings,
    "`logging`": LoggingSettings,
    "`tracing`": TracingSettings,
}
KINDS = {"string": "text", "boolean": "`true`, `false`", "array": "list", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


def pages() -> dict[str, str]:
    return {"reference.md": "\n\n".join(_reference()) + "\n", "capabilities.md": "\n\n".join(_capabilities()) + "\n"}


def _reference() -> Iterator[str]:
    yield from ("# Configuration reference", GENERATED)
    yield "Every key is listed here. [Configuration](operating/configuration.md) explains how the file is read."
    for title, model in SECTIONS.items():
        yield f"## {title}"
        yield _table(("Key", "Values", "Default", "Meaning"), _keys(model))


def _keys(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    shared = ChannelSettings.model_fields if model in CHANNEL_TYPES.values() else {}
    for name, schema in model.model_json_schema()["properties"].items():
        field = model.model_fields[name]
        if name in shared and (name == "type" or field.default == shared[name].default):
            continue
        default = field.default.get_secret_value() if isinstance(field.default, SecretStr) else field.default
        if field.is_required():
            shown = "the name" if name == "type" else "required"
        else:
            shown = "" if field.default_factory or default in (None, ()) else f"`{to_json(default).decode()}`"
        yield f"`{name}`", _values(schema), shown, field.description or ""


def _values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_values(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    kind = schema.get("type", "object")
    bounds = ", ".join(f"{sign} {schema[bound]:g}" for bound, sign in BOUNDS.items() if bound in schema)
    return "secret" if schema.get("writeOnly") else f"{KINDS.get(kind, kind)} {bounds}".strip()


def _capabilities() -> Iterator[str]:
    yield from ("# What each channel can do", GENERATED)
    yield _table(
        ("Channel", "Draft updates", "Multi-message", "Chosen by", "Draft interval", "Native streaming"),
        (_capability(kind, model) for kind, model in CHANNEL_TYPES.items()),
    )
    yield (
        "- **Draft updates** (`stream_mode: partial`, the default) edit one message in place. The interval is the\n"
        "  default of `draft_update_interval_ms`; the platform's rate limits may stretch it.\n"
        "- **Multi-message** (`stream_mode: multi_message`) sends each finished paragraph as a message of its own.\n"
        "- With `stream_mode: off`, or a provider with `streaming: false`, the chat gets the finished reply.\n"
        "- Where `stream_drafts` chooses, `stream_mode: partial` and `off` mean the same as `true` and `false`, and\n"
        "  `multi_message` is refused."
    )
    yield "## Keys that restart a channel"
    yield "A change to one of these reconnects that channel alone. Its other keys apply with no reconnect."
    restarting = ((kind, ", ".join(f"`{key}`" for key in m.connection_keys)) for kind, m in CHANNEL_TYPES.items())
    yield _table(("Channel", "Keys"), (row for row in restarting if row[1]))


def _capability(kind: str, model: type[ChannelSettings]) -> tuple[str, ...]:
    fields = model.model_fields
    native = [f"`{key}`, {'on' if fields[key].default else 'off'} by default" for key in fields if "native_" in key]
    return (
        kind,
        "yes" if model.supports_draft_updates else "no",
        "yes" if model.supports_multi_message_streaming else "no",
        "`stream_drafts`" if "stream_drafts" in fields else "`stream_mode`",
        f"{fields['draft_update_interval_ms'].default} ms",
        "".join(native) or "no",
    )


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ("---",) * len(head), *rows))


if __name__ == "__main__":
    for page, text in pages().items():
        Path("docs", page).write_text(text, encoding="utf-8")

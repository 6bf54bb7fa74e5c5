"""The whole configuration tree."""

import operator
import re
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, create_model, field_validator

from config.language import Language
from config.people import Place
from config.platform import Platforms
from config.schema.accounting import PriceSettings, TracingSettings
from config.schema.agents import AgentSettings
from config.schema.api import ApiSettings
from config.schema.channels import ChannelSettings
from config.schema.fields import SHORTEST_TOKEN, TOO_SHORT, AnyCase, BaseUrl, LanguageTag, Names, Section, TimeZone
from config.schema.knowledge import KnowledgeSettings
from config.schema.providers import ProviderSettings
from config.schema.schedules import ScheduleSettings
from config.schema.speech import SpeechSettings
from config.schema.tools import ToolSettings
from config.zones import zone_of_process

TOUR = "tour"
"""The provider that the gateway itself supplies: a script, for when there is no model."""

_Forms = Annotated[
    tuple[str, ...], BeforeValidator(lambda forms: forms if isinstance(forms, list | tuple) else [forms])
]
Wordings = Annotated[dict[str, _Forms], BeforeValidator(lambda wordings: wordings or {})]


class ServerSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8080, ge=0, le=65535)
    """The port to listen on."""
    token: SecretStr | None = None
    """Guards the web chat and the status page. At least 16 characters. Without it they serve only this machine."""
    admin_token: SecretStr | None = None
    """Opens the activity page, which shows what people wrote. At least 16 characters, and not the same as `token`."""
    allowed_hosts: Names = ()
    """Host names, beside loopback's, under which those pages are reached. It needs `token`."""
    public_url: BaseUrl | None = None
    """The address under which people's browsers reach this listener. They return to it after signing in to a tool."""

    @field_validator("public_url")
    @classmethod
    def _can_be_returned_to(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(
            r"(https://[^/?#@]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[\w./~-]*)?", url
        ):
            raise ValueError("expected an address such as https://bot.example.com. Only loopback may use http")
        return url

    @field_validator("host")
    @classmethod
    def _bare_host(cls, host: str) -> str:
        if not re.fullmatch(r"[\w.-]+|[\w.%]*:[\w.%]*:[\w.%:]*", host):
            raise ValueError("expected an address such as 127.0.0.1, with no scheme, port or brackets")
        return host


def http_address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class StorageSettings(Section):
    url: SecretStr = SecretStr("sqlite:///data/draftwire.db")
    """`sqlite:///path` for one machine, or `postgresql://…` for several."""
    retention_days: float | None = Field(None, gt=0)
    """History older than this is deleted. Unset keeps it."""
    keep_after_new: bool = False
    """Keep a conversation's transcript for `draftwire export` when `/new` clears it. `/help` then says so."""
    secret: SecretStr | None = None
    """Encrypts the stored OAuth tokens. At least 16 characters. PostgreSQL needs it before a new sign-in."""
    cache_dir: Path | None = None
    """Where the indexes of `knowledge` go. By default beside SQLite's file, or else in the temporary folder."""

    @property
    def sqlite_folder(self) -> Path | None:
        scheme, _, database = self.url.get_secret_value().partition(":///")
        return Path(database).parent if scheme.startswith("sqlite") else None

    @property
    def secret_text(self) -> str | None:
        return self.secret.get_secret_value() if self.secret else None

    @field_validator("secret")
    @classmethod
    def _hard_to_guess(cls, secret: SecretStr | None) -> SecretStr:
        if not secret:
            raise ValueError("this is empty. A secret that starts with # needs quotes. To have none, remove the key")
        if len(secret.get_secret_value().strip()) < SHORTEST_TOKEN:
            raise ValueError(TOO_SHORT)
        return secret

    @field_validator("url")
    @classmethod
    def _known_store(cls, url: SecretStr) -> SecretStr:
        if not re.fullmatch(r"sqlite(\+\w+)?:///[^:].*|postgres(ql)?(\+\w+)?://\S*", url.get_secret_value()):
            raise ValueError("expected sqlite:///path/to/file.db or postgresql://user:password@host/database")
        return url


class RecoverySettings(Section):
    max_age_s: float = Field(3600, gt=0, le=6 * 86_400)
    """A message older than this gets a notice in place of an answer. Repeats are recognised for seven days."""
    max_attempts: int = Field(5, ge=1)
    """A message whose reply was cut off by this many crashes is set aside with a notice."""
    shutdown_grace_s: float = Field(8, ge=0)
    """How long replies may go on after SIGTERM. The rest are finished on the next start."""


class LoggingSettings(Section):
    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    """The least level that is logged."""
    format: Annotated[Literal["auto", "console", "json"], AnyCase] = "auto"
    """`auto` is readable on a terminal and JSON elsewhere."""
    message_text: bool = False
    """Also log what people and models write."""


class Settings(Section):
    timezone: TimeZone = Field(default_factory=zone_of_process)
    """The time zone of people who have none of their own, such as `Europe/Berlin`. The default is `TZ`, or else UTC."""
    language: LanguageTag = "en"
    """The language of the bot's own notices and buttons, where the platform does not give the person's."""
    sentences: dict[LanguageTag, Wordings] = Field(default_factory=dict)
    """Your own wording for those, by language and English sentence. `draftwire sentences` lists them."""
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    """Models by name."""
    agents: dict[str, AgentSettings] = Field(default_factory=dict)
    """Agents by name. A channel uses `default` unless it sets `agent`."""
    knowledge: dict[str, KnowledgeSettings] = Field(default_factory=dict)
    """Folders of documents by name, for agents to search."""
    tools: ToolSettings = Field(default_factory=ToolSettings)
    """Where tools come from, and their caps."""
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    """Bots by name."""
    speech: SpeechSettings = Field(default_factory=SpeechSettings)
    """Voice notes, in and out."""
    api: ApiSettings = Field(default_factory=ApiSettings)
    """Scripts and services that post to chats."""
    schedules: dict[str, ScheduleSettings] = Field(default_factory=dict)
    """Texts and prompts that run at set times, by name."""
    prices: dict[str, PriceSettings] = Field(default_factory=dict)
    """Your own prices, by the name of a provider, a model or an outside agent. They replace the built-in ones."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    """The HTTP listener."""
    storage: StorageSettings = Field(default_factory=StorageSettings)
    """The store."""
    recovery: RecoverySettings = Field(default_factory=RecoverySettings)
    """What happens across a stop or a crash."""
    logging: LoggingSettings = Field(default_factory=LoggingSettings)
    """The log."""
    tracing: TracingSettings = Field(default_factory=TracingSettings)
    """OpenTelemetry traces."""

    def timezone_of(self, channel: ChannelSettings, place: Place) -> str:
        """The chat's time zone, or else the channel's, or else the top-level one."""
        return channel.chat_at(place).timezone or channel.timezone or self.timezone

    def language_of(self, channel: ChannelSettings, place: Place | None = None, *preferred: str) -> Language:
        """A language that the person prefers, or else the chat's, the channel's or the top-level one."""
        configured = channel.chat_at(place).language if place else None, channel.language, self.language
        return Language(overrides=self.sentences).preferring((*preferred, *configured))

    def timezone_of_schedule(self, schedule: ScheduleSettings) -> str:
        return schedule.timezone or self.timezone_of(
            self.channels[schedule.channel], Place(schedule.chat, schedule.thread)
        )


def settings_model(platforms: Platforms) -> type[Settings]:
    """A subclass of `Settings` that validates each channel with the keys of its platform."""
    return _settings_model(*(platform.settings for platform in platforms.values()))


@cache
def _settings_model(*models: type[ChannelSettings]) -> type[Settings]:
    any_channel: Any = Annotated[reduce(operator.or_, models), Field(discriminator="type")]
    channels = Annotated[dict[str, any_channel], BeforeValidator(_with_types)]
    field: Any = Field(default_factory=dict, description=Settings.model_fields["channels"].description)
    return create_model("Settings", __base__=Settings, channels=(channels, field))


def channel_type(name: str, channel: dict[str, object] | None) -> str:
    """A channel's `type` defaults to its name."""
    return str((channel or {}).get("type") or name).strip().lower()


def _with_types(channels: object) -> object:
    if not isinstance(channels, dict):
        return channels
    return {
        name: {**(channel or {}), "type": channel_type(name, channel)} if isinstance(channel, dict | None) else channel
        for name, channel in channels.items()
    }

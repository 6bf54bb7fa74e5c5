"""The `channels` section: one entry for each bot."""

import re
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator

from config.schema.fields import AnyCase, BaseUrl, FalseIsOff, Ids, Section, Token, Url, url_with

StreamMode = Literal["off", "partial", "multi_message"]
Respond = Annotated[Literal["mention", "thread", "always"], AnyCase]


class Limits(Section):
    user_messages_per_minute: int = Field(60, gt=0)
    """Messages that one person may send in a minute."""
    user_tokens_per_day: int = Field(5_000_000, gt=0)
    """Tokens that one person may spend in a day (UTC)."""
    tokens_per_day: int = Field(200_000_000, gt=0)
    """Tokens that the whole channel may spend in a day (UTC)."""
    concurrent_runs: int = Field(500, gt=0)
    """Replies made at once. Further ones wait their turn."""


class ChatSettings(Section):
    agent: str | None = None
    """The agent for this chat."""
    allow_from: Ids | None = None
    """Who is answered here, in place of the channel's rules."""
    allow_roles: Ids | None = None
    """Discord roles that are answered here, in place of the channel's rules."""
    deny_from: Ids = ()
    """Who is refused here, beside the channel's `deny_from`."""
    respond: Respond | None = None
    """What the bot answers here."""


class ChannelSettings(Section):
    supports_draft_updates: ClassVar[bool] = False
    supports_multi_message_streaming: ClassVar[bool] = False
    connection_keys: ClassVar[tuple[str, ...]] = ()
    """Keys whose change restarts the channel. Every other key applies live."""

    type: str
    """The platform. It defaults to the channel's name."""
    agent: str = "default"
    """The agent that answers."""
    allow_from: Ids = ()
    """User ids that are answered. `"*"` is everyone; empty is nobody."""
    allow_chats: Ids = ()
    """Chats in which everyone is answered. Threads inherit."""
    deny_from: Ids = ()
    """User ids that are never answered, whatever else admits them."""
    direct_messages: bool = True
    """Whether private chats are answered."""
    admins: Ids = ()
    """User ids that may stop any reply, reset a shared conversation and switch its model."""
    approvers: Ids = ()
    """User ids that may approve a tool call. The default is `admins`, or else the person who asked."""
    respond: Respond = "mention"
    """In a shared chat: `mention` (mentions and replies), `thread` (also threads that the bot is in) or `always`."""
    chats: dict[str, ChatSettings] = Field(default_factory=dict)
    """Overrides by chat id."""
    session_scope: Annotated[Literal["chat", "user"], AnyCase] = "chat"
    """`user` gives each person in a group a history of their own."""
    on_busy: Annotated[Literal["queue", "interrupt"], AnyCase] = "queue"
    """What a message does to a reply in progress."""
    show_reasoning: Annotated[Literal["off", "status", "full"], FalseIsOff] = "status"
    """`status` shows that the model is thinking; `full` shows its reasoning apart from the answer."""
    context_messages: int = Field(30, ge=0, le=100)
    """How many earlier messages of a thread or reply chain the bot reads when it is mentioned there."""
    max_attachment_mb: float = Field(10, gt=0, le=20)
    """The largest image or text file that is read."""
    draft_update_interval_ms: int = Field(1000, gt=0)
    """The least time between two updates of a draft."""
    rate_limit: bool | PositiveFloat = True
    """`false` lifts the platform's call budget; a number scales it."""
    limits: Limits = Field(default_factory=Limits)
    """Caps on what people may spend."""

    @field_validator("rate_limit", mode="before")
    @classmethod
    def _switch_or_scale(cls, value: object) -> bool | float:
        """Left to the union, 0 would be read as `false` and lift the budget."""
        text = str(value).strip().lower()
        if text in ("true", "yes", "on", "false", "no", "off"):
            return text in ("true", "yes", "on")
        if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
            raise ValueError("expected true, false or a number above 0")
        return float(text)

    @property
    def mode(self) -> StreamMode:
        return "off"

    @property
    def draft_interval_s(self) -> float:
        return self.draft_update_interval_ms / 1000

    @property
    def message_delay_s(self) -> float:
        return 0.0

    @property
    def admitted_groups(self) -> frozenset[str]:
        """Admits a sender who has one of these among their `groups`."""
        return frozenset()

    @property
    def admitted_standings(self) -> frozenset[str]:
        """Who may be admitted by chat or group rather than by their own id."""
        return frozenset({"member"})


class ModalChannelSettings(ChannelSettings):
    supports_draft_updates: ClassVar[bool] = True
    supports_multi_message_streaming: ClassVar[bool] = True

    stream_mode: Annotated[StreamMode, FalseIsOff] = "partial"
    """`partial` edits a draft in place, `multi_message` sends each paragraph, `off` sends the finished reply."""
    multi_message_delay_ms: int = Field(800, ge=0)
    """The time between two paragraphs in `multi_message`."""

    @property
    def mode(self) -> StreamMode:
        return self.stream_mode

    @property
    def message_delay_s(self) -> float:
        return self.multi_message_delay_ms / 1000


class DraftChannelSettings(ChannelSettings):
    supports_draft_updates: ClassVar[bool] = True

    stream_drafts: bool = True
    """`false` sends the finished reply."""
    stream_mode: Annotated[Literal["off", "partial"] | None, FalseIsOff] = None
    """Another way to write `stream_drafts`."""

    @field_validator("stream_mode", mode="before")
    @classmethod
    def _drafts_only(cls, value: object) -> object:
        if str(value).strip().lower() == "multi_message":
            raise ValueError("this channel streams by drafts only, so it has no `multi_message`; use partial or off")
        return value

    @property
    def mode(self) -> StreamMode:
        return self.stream_mode or ("partial" if self.stream_drafts else "off")


class TelegramSettings(ModalChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("token", "api_base_url", "webhook_url", "webhook_secret")

    type: Literal["telegram"] = "telegram"
    token: Token
    """The bot's token, from BotFather."""
    api_base_url: BaseUrl = "https://api.telegram.org"
    """The Bot API's address."""
    native_drafts: bool = False
    """Stream with Telegram's own drafts in private chats. The default interval is then 300."""
    webhook_url: Url | None = None
    """The public address of this gateway's `/webhooks/<channel name>`. Unset polls instead."""
    webhook_secret: Token | None = None
    """What Telegram must send with each webhook call. The default is derived from the token."""

    @property
    def draft_interval_s(self) -> float:
        if self.native_drafts and "draft_update_interval_ms" not in self.model_fields_set:
            return 0.3
        return super().draft_interval_s


class DiscordSettings(ModalChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("token", "api_base_url", "gateway_url", "message_content_intent")

    type: Literal["discord"] = "discord"
    token: Token
    """The bot's token."""
    api_base_url: BaseUrl = "https://discord.com/api/v10"
    """The REST API's address. All Discord channels must agree on it."""
    gateway_url: Annotated[str, url_with("wss", "ws")] = "wss://gateway.discord.gg"
    """The gateway's address. All Discord channels must agree on it."""
    message_content_intent: bool = False
    """Request the privileged intent, which `respond: thread`, `respond: always` and reading earlier messages need."""
    auto_thread: bool = False
    """Open a thread for each question in a server channel."""
    allow_servers: Ids = ()
    """Servers whose members are answered."""
    allow_roles: Ids = ()
    """Role ids whose holders are answered."""

    @property
    def admitted_groups(self) -> frozenset[str]:
        return frozenset([*(f"server:{id}" for id in self.allow_servers), *(f"role:{id}" for id in self.allow_roles)])


class SlackSettings(DraftChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("bot_token", "app_token", "signing_secret", "api_base_url")

    type: Literal["slack"] = "slack"
    bot_token: Token
    """The bot token (`xoxb-`)."""
    app_token: Token | None = None
    """The app-level token (`xapp-`), for Socket Mode."""
    signing_secret: Token | None = None
    """The signing secret, for the Events API at `/webhooks/<channel name>`."""
    api_base_url: BaseUrl = "https://slack.com/api"
    """The Web API's address."""
    native_streams: bool = True
    """Use Slack's own streams in threads. `false` always edits."""
    draft_update_interval_ms: int = Field(1200, gt=0)
    """The least time between two updates of a draft."""
    allow_workspaces: Ids = ()
    """Workspaces (team ids) whose members are answered."""
    allow_guests: bool = False
    """Let a workspace or chat rule admit guests too."""
    allow_external: bool = False
    """Let a workspace or chat rule admit members of other organisations too."""

    @property
    def admitted_groups(self) -> frozenset[str]:
        return frozenset(f"workspace:{id}" for id in self.allow_workspaces)

    @property
    def admitted_standings(self) -> frozenset[str]:
        standings = {"member": True, "guest": self.allow_guests, "external": self.allow_external}
        return frozenset(standing for standing, admitted in standings.items() if admitted)


class MatrixSettings(ModalChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("homeserver", "access_token")

    type: Literal["matrix"] = "matrix"
    homeserver: BaseUrl
    """The address of the homeserver's client API."""
    access_token: Token
    """The access token of the bot's account."""
    draft_update_interval_ms: int = Field(1500, gt=0)
    """The least time between two updates of a draft."""


class WebSettings(DraftChannelSettings):
    type: Literal["web"] = "web"
    allow_from: Ids = ("*",)
    """Who is answered. The server has already admitted whoever reaches the page."""
    draft_update_interval_ms: int = Field(50, gt=0)
    """The least time between two updates of a draft."""


AnyChannel = Annotated[
    TelegramSettings | DiscordSettings | SlackSettings | MatrixSettings | WebSettings, Field(discriminator="type")
]
CHANNEL_TYPES: dict[str, type[ChannelSettings]] = {
    model.model_fields["type"].default: model for model in get_args(get_args(AnyChannel)[0])
}


def channel_type(name: str, channel: dict[str, object] | None) -> str:
    return str((channel or {}).get("type") or name).strip().lower()


def _typed(channels: object) -> object:
    if not isinstance(channels, dict):
        return channels
    return {
        name: {**(channel or {}), "type": channel_type(name, channel)} if isinstance(channel, dict | None) else channel
        for name, channel in channels.items()
    }


Channels = Annotated[dict[str, AnyChannel], BeforeValidator(_typed)]

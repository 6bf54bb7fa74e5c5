"""The keys of a channel with `type: slack`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from config.mistakes import Mistake
from config.schema.channels import DraftChannelSettings, IdFormat
from config.schema.fields import BaseUrl, Ids, Token


class SlackSettings(DraftChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("bot_token", "app_token", "signing_secret", "api_base_url")
    token_keys: ClassVar[tuple[str, ...]] = ("bot_token", "app_token")
    group_keys: ClassVar[tuple[str, ...]] = ("allow_workspaces",)
    user_id_format: ClassVar[IdFormat] = IdFormat(r"[UW][A-Z0-9]+", example="U012AB3CD")
    chat_id_format: ClassVar[IdFormat] = IdFormat(r"[CDG][A-Z0-9]+", example="C012AB3CD (a DM: D012AB3CD)")
    thread_id_format: ClassVar[IdFormat] = IdFormat(r"\d+\.\d+", example="1712345678.000100")
    role_id_format: ClassVar[IdFormat] = IdFormat(r"S[A-Z0-9]+", example="S0614TZR7")
    private_chat_pattern: ClassVar[str] = "D.+"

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
    direct_message_threads: bool = False
    """Answer each direct message in a thread of its own, where Slack offers native streams and its Stop button."""
    suggested_prompts: tuple[Annotated[str, Field(min_length=1)], ...] = Field((), max_length=4)
    """Up to four questions that Slack offers to a person who opens the app."""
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

    @property
    def native_streaming(self) -> str:
        return "native streams in threads" if self.native_streams else ""

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        if not self.app_token and not self.signing_secret:
            remedy = "set `app_token` (Socket Mode) or `signing_secret` (Events API)"
            yield Mistake((), f"{remedy}, or no message can arrive")

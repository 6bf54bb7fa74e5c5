"""The keys of a channel with `type: teams`."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from config.mistakes import Mistake
from config.schema.channels import IdFormat, StreamModeChannelSettings
from config.schema.fields import BaseUrl, Listed, Token

GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ORGANISATION = "organisation"
"""Among the `groups` of everyone who writes from our tenant."""


def _guid(written: str) -> str:
    if not re.fullmatch(GUID, guid := written.strip().strip("{}").lower()):
        raise ValueError("expected an id such as 8f3c1a52-7b0e-4d19-9c64-2e5a7d10b3f8, from the app's Overview page")
    return guid


def _encrypted(url: str) -> str:
    if not re.match(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url):
        raise ValueError("must begin with https://, because secrets are sent there or read from there")
    return url


Guid = Annotated[str, AfterValidator(_guid)]
SecureUrl = Annotated[BaseUrl, AfterValidator(_encrypted)]


class TeamsSettings(StreamModeChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = (
        "app_id", "app_secret", "tenant_id", "login_url", "keys_url", "service_urls", "issuer", "graph_url",
        "extended_markdown",
    )  # fmt: skip
    token_keys: ClassVar[tuple[str, ...]] = ("app_id",)
    group_keys: ClassVar[tuple[str, ...]] = ("admitted_tenant",)
    user_id_format: ClassVar[IdFormat] = IdFormat(GUID, example="8f3c1a52-7b0e-4d19-9c64-2e5a7d10b3f8")
    role_id_format: ClassVar[IdFormat] = user_id_format
    chat_id_format: ClassVar[IdFormat] = IdFormat(
        r"a:[\w=+-]+|19:[\w=+.-]+@[\w.]+", example="19:4f2a@thread.tacv2 (a personal chat: a:1Xk9)"
    )
    thread_id_format: ClassVar[IdFormat] = IdFormat(r"\d+", example="1712345678901")
    server_id_format: ClassVar[IdFormat] = IdFormat(r"19:[\w=+.-]+@[\w.]+", example="19:4f2a@thread.tacv2")

    type: Literal["teams"] = "teams"
    app_id: Guid
    """The bot's application (client) id."""
    app_secret: Token
    """The value of one of its client secrets."""
    tenant_id: Guid
    """The directory (tenant) id. No other tenant is answered."""
    native_streams: bool = False
    """Use Teams' own streams in personal chats, in place of edits."""
    extended_markdown: bool = False
    """Use Teams' preview format, which has real tables and headings."""
    read_history: bool = False
    """Read earlier messages of threads and group chats through Graph. The app's package then asks for that."""
    allow_organisation: bool = False
    """Answer every member of the tenant."""
    allow_guests: bool = False
    """Let `allow_organisation` or a chat rule admit guests too."""
    allow_external: bool = False
    """Let them admit members of other organisations too, in the tenant's own chats."""
    login_url: SecureUrl = "https://login.microsoftonline.com"
    """Where the bot gets its tokens."""
    keys_url: SecureUrl = "https://login.botframework.com/v1/.well-known/keys"
    """The keys that sign Teams' requests."""
    issuer: SecureUrl = "https://api.botframework.com"
    """Who issues the tokens of Teams' requests."""
    service_urls: Annotated[tuple[SecureUrl, ...], Listed] = Field(
        ("https://smba.trafficmanager.net/teams",), min_length=1
    )
    """The bot's token goes only to these hosts. The first serves chats in which nobody has written yet."""
    graph_url: SecureUrl = "https://graph.microsoft.com"
    """Microsoft Graph's address."""

    @property
    def admitted_tenant(self) -> tuple[str, ...]:
        return (self.tenant_id,) if self.allow_organisation else ()

    @property
    def admitted_groups(self) -> frozenset[str]:
        return frozenset({ORGANISATION} if self.allow_organisation else ())

    @property
    def admitted_standings(self) -> frozenset[str]:
        standings = {"member": True, "guest": self.allow_guests, "external": self.allow_external}
        return frozenset(standing for standing, admitted in standings.items() if admitted)

    @property
    def asks_standing(self) -> bool:
        """Whether any rule depends on who is a guest or an outsider. Finding out takes a call."""
        return bool(self.allow_organisation or self.allow_chats or any(c.allow_roles for c in self.chats.values()))

    @property
    def native_streaming(self) -> str:
        return "native streams in personal chats" if self.native_streams else ""

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        if re.fullmatch(GUID, self.app_secret.get_secret_value().lower()):
            yield Mistake(("app_secret",), "is an id; copy the secret's Value, which is shown only when it is made")
        if self.app_id == self.tenant_id:
            yield Mistake(("tenant_id",), "is the same as `app_id`; copy the Directory (tenant) ID")

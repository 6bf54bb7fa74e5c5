"""The keys of a channel with `type: discord`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

from config.mistakes import Mistake
from config.people import Place
from config.schema.channels import IdFormat, StreamModeChannelSettings
from config.schema.fields import BaseUrl, Ids, Token, url_with


class DiscordSettings(StreamModeChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = (
        "token",
        "api_base_url",
        "gateway_url",
        "message_content_intent",
        "replace_commands",
    )
    token_keys: ClassVar[tuple[str, ...]] = ("token",)
    group_keys: ClassVar[tuple[str, ...]] = ("allow_servers", "allow_roles")
    user_id_format: ClassVar[IdFormat] = IdFormat(r"\d+", example="80351110224678912")
    chat_id_format: ClassVar[IdFormat] = IdFormat(r"[1-9]\d{0,19}", example="1089123456789012345")
    thread_id_format: ClassVar[IdFormat] = chat_id_format
    server_id_format: ClassVar[IdFormat] = chat_id_format
    role_id_format: ClassVar[IdFormat] = chat_id_format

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
    replace_commands: bool = False
    """Remove the global commands that another program has given this application."""
    allow_servers: Ids = ()
    """Servers whose members are answered."""
    allow_roles: Ids = ()
    """Role ids whose holders are answered."""

    @property
    def admitted_groups(self) -> frozenset[str]:
        return frozenset([*(f"server:{id}" for id in self.allow_servers), *(f"role:{id}" for id in self.allow_roles)])

    def keys_at(self, place: Place) -> list[str]:
        """A thread's id is unique, and it is all that "Copy Thread ID" gives, so it is a key by itself."""
        keys = super().keys_at(place)
        return [keys[0], place.thread, *keys[1:]] if place.thread else keys

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        for at, scope in self.scopes():
            if scope.respond in ("thread", "always") and not self.message_content_intent:
                remedy = "set `message_content_intent: true` and switch it on in Discord's developer portal"
                yield Mistake((*at, "respond"), f"`{scope.respond}` needs the message content intent; {remedy}")
        for server in self.chats.keys() & self.allow_servers:
            yield Mistake(("chats", server), "matches no chat: this is a server's id; write `server:` before it")
        if earlier:
            name, first = next(iter(earlier.items()))
            for key in ("api_base_url", "gateway_url"):
                if getattr(self, key) != getattr(first, key):
                    reason = "discord.py has one address for the whole process"
                    yield Mistake((key,), f"must be the same as in channel `{name}`: {reason}")

"""The keys of a channel with `type: matrix`."""

import re
from typing import ClassVar, Literal

from pydantic import Field

from config.schema.channels import IdFormat, StreamModeChannelSettings
from config.schema.fields import BaseUrl, Token


class MatrixSettings(StreamModeChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("homeserver", "access_token")
    token_keys: ClassVar[tuple[str, ...]] = ("access_token",)
    user_id_format: ClassVar[IdFormat] = IdFormat(r"@[^*]+:[^*]+", example='"@ada:example.org"')

    type: Literal["matrix"] = "matrix"
    homeserver: BaseUrl
    """The address of the homeserver's client API."""
    access_token: Token
    """The access token of the bot's account."""
    draft_update_interval_ms: int = Field(1500, gt=0)
    """The least time between two updates of a draft."""

    def entries_for(self, user: str) -> tuple[str, ...]:
        return (*super().entries_for(user), f"@*:{user.partition(':')[2]}")

    def is_wildcard(self, entry: str) -> bool:
        """`@*:example.org` stands for everyone on that server."""
        return super().is_wildcard(entry) or bool(re.fullmatch(r"@\*:[^*]+", entry))

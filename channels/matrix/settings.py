"""The keys of a channel with `type: matrix`."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, SecretStr

from config.schema.channels import IdFormat, StreamModeChannelSettings
from config.schema.fields import BaseUrl, Token


def _hard_to_guess(secret: SecretStr) -> SecretStr:
    if len(secret) < 32:
        raise ValueError("must have at least 32 characters: use the output of `openssl rand -hex 32`")
    return secret


class MatrixSettings(StreamModeChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = (
        "homeserver",
        "access_token",
        "encryption_secret",
        "identity_reset_password",
        "require_cross_signing",
    )
    token_keys: ClassVar[tuple[str, ...]] = ("access_token",)
    user_id_format: ClassVar[IdFormat] = IdFormat(r"@[^*]+:[^*]+", example='"@ada:example.org"')
    chat_id_format: ClassVar[IdFormat] = IdFormat(r"![!-~]{1,254}", example="!AbCdEf:example.org")
    thread_id_format: ClassVar[IdFormat] = IdFormat(r"\$[!-~]{1,254}", example="$AbCdEf")

    type: Literal["matrix"] = "matrix"
    homeserver: BaseUrl
    """The address of the homeserver's client API."""
    access_token: Token
    """The access token of the bot's account."""
    encryption_secret: Annotated[SecretStr, AfterValidator(_hard_to_guess)] | None = None
    """Turns on encrypted rooms, and protects their stored keys. At least 32 random characters. Never change it."""
    require_cross_signing: bool = True
    """With false, someone who has never set up cross-signing is believed and given keys on every listed device."""
    accepted_identities: dict[str, str] = Field(default_factory=dict)
    """By user id, the new master key of each person who has reset their cryptographic identity. The log names it."""
    identity_reset_password: SecretStr | None = None
    """The account's password. With it, the bot replaces cross-signing keys that it did not make itself."""
    draft_update_interval_ms: int = Field(1500, gt=0)
    """The least time between two updates of a draft."""

    def entries_for(self, user: str) -> tuple[str, ...]:
        return (*super().entries_for(user), f"@*:{user.partition(':')[2]}")

    def is_wildcard(self, entry: str) -> bool:
        """`@*:example.org` stands for everyone on that server."""
        return super().is_wildcard(entry) or bool(re.fullmatch(r"@\*:[^*]+", entry))

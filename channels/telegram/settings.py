"""The keys of a channel with `type: telegram`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self

from config.mistakes import Mistake
from config.schema.channels import IdFormat, StreamModeChannelSettings
from config.schema.fields import SHORTEST_TOKEN, TOO_SHORT, BaseUrl, Token, Url


class TelegramSettings(StreamModeChannelSettings):
    connection_keys: ClassVar[tuple[str, ...]] = ("token", "api_base_url", "webhook_url", "webhook_secret")
    token_keys: ClassVar[tuple[str, ...]] = ("token",)
    user_id_format: ClassVar[IdFormat] = IdFormat(r"-?\d+", example="12345678")
    chat_id_format: ClassVar[IdFormat] = IdFormat(r"-?[1-9]\d{0,18}", example="12345678 or -1001234567890")
    thread_id_format: ClassVar[IdFormat] = IdFormat(r"(direct-)?[1-9]\d{0,18}", example="42")
    private_chat_pattern: ClassVar[str] = r"\d+"
    has_topics: ClassVar[bool] = True
    main_thread: ClassVar[str] = "1"

    type: Literal["telegram"] = "telegram"
    token: Token
    """The bot's token, from BotFather."""
    api_base_url: BaseUrl = "https://api.telegram.org"
    """The Bot API's address."""
    local_files_dir: Path | None = None
    """The `--dir` of a Bot API server that runs with `--local`, as an absolute path. Files are read only from there."""
    native_drafts: bool = False
    """Stream with Telegram's own drafts in private chats. The default interval is then 300."""
    rich_messages: bool = False
    """Send a message that has a table or a formula as a rich message. Older Telegram apps cannot show those."""
    webhook_url: Url | None = None
    """The public address of this gateway's `/webhooks/<channel name>`. Unset polls instead."""
    webhook_secret: Token | None = None
    """What Telegram must send with each webhook call. The default is derived from the token."""
    replace_webhook: bool = False
    """Remove or replace a webhook that another program has set for this bot."""
    keep_messages: bool = False
    """Store what the bot sees in groups, so that it can read the recent messages there."""

    @property
    def draft_interval_s(self) -> float:
        if self.native_drafts and "draft_update_interval_ms" not in self.model_fields_set:
            return 0.3
        return super().draft_interval_s

    @property
    def keeps_messages(self) -> bool:
        return self.keep_messages

    @property
    def native_streaming(self) -> str:
        return "native drafts in private chats" if self.native_drafts else ""

    def mistakes(self, earlier: Mapping[str, Self]) -> Iterator[Mistake]:
        yield from super().mistakes(earlier)
        if not re.fullmatch(r"\d+:[\w-]+", self.token.get_secret_value()):
            yield Mistake(("token",), "expected digits, a colon and letters, as BotFather gives it")
        if self.webhook_secret and len(self.webhook_secret) < SHORTEST_TOKEN:
            yield Mistake(("webhook_secret",), TOO_SHORT)
        if self.local_files_dir and not self.local_files_dir.is_absolute():
            yield Mistake(("local_files_dir",), "expected an absolute path, the same as on the Bot API server")

"""The keys of a channel with `type: web`."""

from typing import ClassVar, Literal

from pydantic import Field

from config.schema.channels import DraftChannelSettings, IdFormat
from config.schema.fields import Ids


class WebSettings(DraftChannelSettings):
    user_id_format: ClassVar[None] = None
    chat_id_format: ClassVar[IdFormat] = IdFormat(r"[\w-]{1,64}", example="32 digits and letters in the log")
    thread_id_format: ClassVar[None] = None
    private_chat_pattern: ClassVar[str] = ".+"

    type: Literal["web"] = "web"
    allow_from: Ids = ("*",)
    """Who is answered. The server has already admitted whoever reaches the page."""
    draft_update_interval_ms: int = Field(50, gt=0)
    """The least time between two updates of a draft."""
    max_reply_chars: int | None = Field(None, gt=0)
    """The most characters in one reply. Unset is no limit."""

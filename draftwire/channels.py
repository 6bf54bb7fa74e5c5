"""What a plug-in needs to add a platform. docs/reference/channels.md says which members are kept stable."""

from channels.abilities import StreamUpdate
from channels.base import Button, Channel, Content, Limit, Op, Sink
from channels.caching import remember
from channels.errors import (
    BadAddress,
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    NativeRefused,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    StoppedInChat,
    TooLong,
    Unavailable,
    transport_error,
    within,
)
from channels.files import File
from channels.http import clock_ahead_s, download
from channels.inbound import (
    UNKNOWN_KIND,
    Attachment,
    Click,
    Deferred,
    Deletion,
    Earlier,
    Edit,
    Event,
    Inbound,
    Reaction,
    Route,
    Sender,
    Thumb,
)
from channels.markup.as_commonmark import CommonMarkRenderer
from channels.markup.as_lines import plain_text
from channels.markup.dialect import Dialect, utf16_length
from channels.markup.pieces import Path, Piece
from channels.state import State
from config.finding import Finding
from config.language import sentence, tr
from config.mistakes import Mistake
from config.network import open_session, proxy_for, read_up_to
from config.payloads import MALFORMED, Json, parse
from config.people import ROLE, UNKNOWN_ROLES
from config.platform import AppDetails, Platform
from config.schema.channels import ChannelSettings, IdFormat, MultiMessageChannelSettings, StreamModeChannelSettings
from config.schema.fields import BaseUrl, Listed, Token

__all__ = [
    "MALFORMED",
    "ROLE",
    "UNKNOWN_KIND",
    "UNKNOWN_ROLES",
    "AppDetails",
    "Attachment",
    "BadAddress",
    "BadMarkup",
    "BaseUrl",
    "Button",
    "Channel",
    "ChannelError",
    "ChannelSettings",
    "Click",
    "CommonMarkRenderer",
    "Content",
    "Deferred",
    "Deletion",
    "Dialect",
    "Earlier",
    "Edit",
    "Event",
    "File",
    "Finding",
    "Forbidden",
    "Gone",
    "IdFormat",
    "Inbound",
    "Json",
    "Limit",
    "Listed",
    "Misconfigured",
    "Mistake",
    "MultiMessageChannelSettings",
    "NativeRefused",
    "Op",
    "OutcomeUnknown",
    "Path",
    "Piece",
    "Platform",
    "Reaction",
    "Refused",
    "RetryAfter",
    "Route",
    "Sender",
    "Sink",
    "State",
    "StoppedInChat",
    "StreamModeChannelSettings",
    "StreamUpdate",
    "Thumb",
    "Token",
    "TooLong",
    "Unavailable",
    "clock_ahead_s",
    "download",
    "open_session",
    "parse",
    "plain_text",
    "proxy_for",
    "read_up_to",
    "remember",
    "sentence",
    "tr",
    "transport_error",
    "utf16_length",
    "within",
]

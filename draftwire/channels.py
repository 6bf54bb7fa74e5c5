"""What a plug-in needs to add a platform. docs/channels.md says which members of these classes are kept stable."""

from channels.base import Button, Channel, Content, Limit, Op, Sink
from channels.errors import (
    BadAddress,
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    Misconfigured,
    OutcomeUnknown,
    Refused,
    RetryAfter,
    TooLong,
    Unavailable,
)
from channels.inbound import Attachment, Deletion, Inbound, Reaction, Route, Sender
from channels.markup.simple import plain_text
from channels.state import State
from config.finding import Finding
from config.mistakes import Mistake
from config.platform import Platform
from config.schema.channels import ChannelSettings, IdFormat, MultiMessageChannelSettings, StreamModeChannelSettings
from config.schema.fields import Token

__all__ = [
    "Attachment",
    "BadAddress",
    "BadMarkup",
    "Button",
    "Channel",
    "ChannelError",
    "ChannelSettings",
    "Content",
    "Deletion",
    "Finding",
    "Forbidden",
    "Gone",
    "IdFormat",
    "Inbound",
    "Limit",
    "Misconfigured",
    "Mistake",
    "MultiMessageChannelSettings",
    "Op",
    "OutcomeUnknown",
    "Platform",
    "Reaction",
    "Refused",
    "RetryAfter",
    "Route",
    "Sender",
    "Sink",
    "State",
    "StreamModeChannelSettings",
    "Token",
    "TooLong",
    "Unavailable",
    "plain_text",
]

"""Stands in for a channel that its plug-in could not make."""

from collections.abc import Mapping

from channels.base import Channel, Content, Sink
from channels.errors import Misconfigured
from channels.inbound import Route
from channels.markup.dialect import Dialect
from config.schema.channels import ChannelSettings


class BrokenChannel(Channel[ChannelSettings]):
    """It never opens, so the log, the status page and `doctor` report the fault as they would a bad token."""

    def __init__(self, name: str, settings: ChannelSettings, fault: str) -> None:
        super().__init__(name, settings)
        self._fault = fault

    async def open(self) -> str:
        raise Misconfigured(self._fault)

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        raise Misconfigured(self._fault)

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        raise Misconfigured(self._fault)


def flaw_in(channel: object) -> str:
    """What would keep the gateway from using an adapter, or nothing."""
    if not isinstance(channel, Channel):
        return "its adapter is not a subclass of Channel"
    if not hasattr(channel, "settings"):
        return "its adapter does not call super().__init__(name, settings)"
    if not isinstance(getattr(channel, "dialect", None), Dialect):
        return "its adapter has no `dialect`"
    if channel.supports_draft_updates and type(channel).edit is Channel.edit:
        return "its settings declare drafts, but its adapter has no `edit`"
    return ""

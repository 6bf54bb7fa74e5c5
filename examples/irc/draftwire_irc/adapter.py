"""Turns IRC's lines into Draftwire's messages, and back."""

import asyncio
import re
import uuid
from collections.abc import Mapping

from draftwire import channels
from draftwire.channels import Content, Inbound, Limit, Op, Route, Sender, Sink
from draftwire_irc import NICK, ROOM, IrcSettings
from draftwire_irc.link import Line, Link

MAX_BYTES = 350
"""A line has 512 bytes, of which the server takes some to say who wrote to whom."""
PING_INTERVAL_S = 60
LINGER_S = 10


class IrcChannel(channels.Channel[IrcSettings]):
    dialect = channels.plain_text(max_bytes=MAX_BYTES, max_lines=4)
    command_prefix = "!"

    def __init__(self, name: str, settings: IrcSettings) -> None:
        super().__init__(name, settings)
        self._link: Link | None = None
        self._connecting, self._listening = asyncio.Lock(), False
        self._hang_up: asyncio.TimerHandle | None = None

    async def open(self) -> str:
        """A standby and `doctor` open the channel too, so the password is tried under a passing nick."""
        (await Link.connect(self.settings, f"dw{uuid.uuid4().hex[:7]}")).close()
        return f"{self.settings.nick}@{self.settings.host}".lower()

    async def close(self) -> None:
        if self._link:
            self._link.close()
            await self._link.reading

    async def listen(self, sink: Sink, commands: Mapping[str, str]) -> None:
        self._listening = True
        try:
            link = await self._connected()
            while not link.reading.done() or not link.heard.empty():
                sink.alive()
                try:
                    line = await asyncio.wait_for(link.heard.get(), PING_INTERVAL_S)
                except TimeoutError:
                    await link.ask()
                else:
                    if message := self._inbound(line):
                        await sink.receive(message)
            raise channels.Unavailable("the connection ended")
        finally:
            self._listening = False
            self._hang_up_later()

    def limits(self, op: Op, route: Route) -> list[Limit]:
        return [Limit("server", calls=5, seconds=10)] if op == "send" else []

    def route_to(self, chat: str, thread: str) -> Route:
        if thread:
            raise channels.BadAddress("thread", "IRC has no threads")
        if not re.fullmatch(rf"{ROOM}|{NICK}(![!-~]+)?", chat):
            raise channels.BadAddress("chat", "is neither a room such as #help nor a nick")
        return Route(chat.lower(), private=chat[0] not in "#&")

    async def send(self, route: Route, content: Content, nonce: str) -> str:
        if len(content.plain.encode(errors="replace")) > MAX_BYTES:
            raise channels.TooLong(f"more than {MAX_BYTES} bytes")
        target = route.chat.partition("!")[0] if route.private else route.chat
        # Services and other bots obey lines that begin with one of these signs.
        lines = [f" {line}" if line[0] in "!.@" else line for line in content.plain.split("\n") if line.strip()]
        link = await self._connected()
        if refusals := await link.ask(*(f"PRIVMSG {target} :{line}" for line in lines)):
            raise channels.Forbidden(f"cannot write to {target}: {refusals[0].params[-1]}")
        return nonce

    async def _connected(self) -> Link:
        async with self._connecting:
            if not self._link or self._link.reading.done():
                self._link = await Link.connect(self.settings, self.settings.nick)
                self._link.write(*(f"JOIN {room}" for room in self.settings.join))
                await self._link.ask()
            self._hang_up_later()
            return self._link

    def _hang_up_later(self) -> None:
        """A replica that no longer listens finishes its replies, and then frees the nick for the next one."""
        if self._hang_up:
            self._hang_up.cancel()
        if self._link and not self._listening:
            self._hang_up = asyncio.get_running_loop().call_later(LINGER_S, self._link.close)

    def _inbound(self, line: Line) -> Inbound | None:
        if len(line.params) != 2 or "!" not in line.source or line.params[1].startswith("\x01"):
            return None
        (target, text), nick = line.params, self.settings.nick
        sender, private = Sender(line.source.lower(), line.source.partition("!")[0]), target.lower() == nick.lower()
        # A private chat goes by the whole id, so that the next holder of a nick does not inherit its history.
        route = Route(sender.id if private else target.lower(), private=private)
        mention = re.match(rf"{re.escape(nick)}[:,]\s*", text, re.IGNORECASE)
        text = text[mention.end() :] if mention else text
        return Inbound(uuid.uuid4().hex, route, sender, text, sent_at=0, addressed=private or bool(mention))

"""One connection to an IRC server."""

import asyncio
import re
import uuid
from contextlib import suppress
from typing import NamedTuple

from draftwire.channels import Misconfigured, OutcomeUnknown, Unavailable
from draftwire_irc import IrcSettings

ANSWER_TIMEOUT_S = 15


class Line(NamedTuple):
    source: str
    command: str
    params: list[str]


def parse(raw: bytes) -> Line:
    text, source = raw.decode(errors="replace").rstrip("\r\n"), ""
    if text.startswith(":"):
        source, _, text = text[1:].partition(" ")
    head, colon, last = text.partition(" :")
    command, *params = head.split() or [""]
    return Line(source, command, [*params, last] if colon else params)


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.heard: asyncio.Queue[Line] = asyncio.Queue(1000)
        """What people have written. It ends with an ERROR line when the connection does."""
        self._writer, self._one_at_a_time = writer, asyncio.Lock()
        self._answers: asyncio.Queue[Line] = asyncio.Queue(1000)
        self.reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def connect(cls, settings: IrcSettings, nick: str) -> "Link":
        try:
            link = cls(*await asyncio.open_connection(settings.host, settings.port, ssl=settings.tls or None))
        except OSError as error:
            raise Unavailable(f"cannot connect to {settings.host}:{settings.port} ({type(error).__name__})") from None
        try:
            if settings.password:
                link.write(f"PASS :{settings.password.get_secret_value()}")
            link.write(f"NICK {nick}", "USER draftwire 0 * :Draftwire")
            while (line := await asyncio.wait_for(link._answers.get(), ANSWER_TIMEOUT_S)).command != "001":
                if line.command == "464" or (line.command == "ERROR" and "password" in line.params[-1].lower()):
                    raise Misconfigured("the server refused the password; check `password`")
                if line.command in ("ERROR", "432", "433", "437", "465"):
                    raise Unavailable(f"the server refused the nick {nick}: {line.params[-1]}")
        except BaseException:
            link.close()
            raise
        return link

    def write(self, *lines: str) -> None:
        """Every line passes here. Without control characters, none can hold a second command or a CTCP request."""
        for line in lines:
            self._writer.write(re.sub(r"[\x00-\x1f]", " ", line).encode(errors="replace") + b"\r\n")

    async def ask(self, *lines: str) -> list[Line]:
        """IRC acknowledges nothing, so a PING follows the lines. Gives the refusals that came before its PONG."""
        async with self._one_at_a_time:
            if self.reading.done():
                raise Unavailable("the connection has ended")
            while not self._answers.empty():
                self._answers.get_nowait()
            token, refusals = uuid.uuid4().hex[:8], []
            self.write(*lines, f"PING :{token}")
            with suppress(TimeoutError):
                while (line := await asyncio.wait_for(self._answers.get(), ANSWER_TIMEOUT_S)).command != "ERROR":
                    if line.command == "PONG" and line.params[-1] == token:
                        return refusals
                    if line.command.startswith("4"):
                        refusals.append(line)
            self.close()
            raise OutcomeUnknown("the server did not answer")

    def close(self) -> None:
        self._writer.close()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError, ValueError):
            while raw := await reader.readline():
                line = parse(raw)
                if line.command == "PING":
                    self.write(f"PONG :{' '.join(line.params)}")
                elif line.params:
                    with suppress(asyncio.QueueFull):
                        (self.heard if line.command == "PRIVMSG" else self._answers).put_nowait(line)
        self.close()
        for queue in (self.heard, self._answers):
            with suppress(asyncio.QueueFull):
                queue.put_nowait(Line("", "ERROR", ["the connection ended"]))

"""A real IRC server on loopback, and people on it."""

import asyncio
import shutil
import socket

import pytest

from draftwire.testing import Peer, Place, Shown

PASSWORD = "open-sesame-42"
PRIVATE, ROOM = Place(), Place(2, group=True)
SERVER = """
[Global]
Name = irc.localhost
Info = For tests
MotdPhrase = Hello
Listen = 127.0.0.1
Ports = {port}
Password = {password}
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class People(Peer):
    """Two people in the room #test. The first notes all that the bot does."""

    def __init__(self, port):
        self.port, self.lines, self._writers, self._reading = port, [], {}, None

    def config(self):
        address = {"host": "127.0.0.1", "port": self.port, "tls": False}
        return {"type": "irc", **address, "nick": "Bot", "password": PASSWORD, "join": ["#test"]}

    async def unreachable_config(self):
        return self.config() | {"port": free_port()}

    def user_id(self, user):
        return f"user{user}!~u{user}@127.0.0.1"

    def chat_id(self, place):
        return "#test" if place.group else self.user_id(1)

    async def say(self, text, place=PRIVATE, *, user=1, mention=True):
        target, start = ("#test", "bot: " * mention) if place.group else ("Bot", "")
        self.write(f"PRIVMSG {target} :{start}{text}", user)
        return ""

    def messages(self, place=PRIVATE):
        start = f"PRIVMSG {'#test' if place.group else 'user1'} :"
        return [Shown("", place, line[len(start) :]) for line in self.lines if line.lower().startswith(start.lower())]

    def write(self, line, user=1):
        self._writers[user].write(f"{line}\r\n".encode())

    async def arrive(self, user):
        reader, self._writers[user] = await asyncio.open_connection("127.0.0.1", self.port)
        for line in (f"PASS {PASSWORD}", f"NICK User{user}", f"USER u{user} 0 * :Somebody", "JOIN #test"):
            self.write(line, user)
        await reader.readuntil(b" 366 ")
        if user == 1:
            self._reading = asyncio.create_task(self._watch(reader))

    async def leave(self):
        for writer in self._writers.values():
            writer.close()
        await self._reading

    async def _watch(self, reader):
        while line := (await reader.readline()).decode().rstrip("\r\n"):
            if line.startswith(":Bot!"):
                self.lines.append(line.partition(" ")[2])


@pytest.fixture
async def peer(tmp_path):
    port, program = free_port(), shutil.which("ngircd") or "/usr/sbin/ngircd"
    (tmp_path / "ngircd.conf").write_text(SERVER.format(port=port, password=PASSWORD))
    server = await asyncio.create_subprocess_exec(program, "-n", "-f", tmp_path / "ngircd.conf")
    people = People(port)
    try:
        async with asyncio.timeout(30):
            while True:
                try:
                    await people.arrive(1)
                    break
                except ConnectionRefusedError:
                    await asyncio.sleep(0.01)
            await people.arrive(3)
        yield people
        await people.leave()
    finally:
        server.kill()
        await server.wait()

"""Runs a command under `unshare --net`, where all that it can reach is one port that leads to a Unix socket.

Usage: unshare --net python offline.py PORT UNIX_SOCKET COMMAND [ARGUMENT...]
"""

import asyncio
import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


async def relay(reader, writer):
    far_reader, far_writer = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def serve(listener):
    await (await asyncio.start_server(relay, sock=listener)).serve_forever()


with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if os.fork():
    os.execv(sys.argv[3], sys.argv[3:])
# The relay must not hold the agent's pipes open. The gateway ends it with the agent's other children.
for pipe in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), pipe)
asyncio.run(serve(listener))

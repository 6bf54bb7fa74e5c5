"""Lets a stream's deltas collect in the kernel while its caller can wait, so that they do not each wake the loop.

A rest raises the socket's low-water mark. That works beneath TLS and proxies, and a close or a backlog still wakes the
reader at once. Pausing the transport would not do: under TLS it drops what it holds when the server closes.
"""

import platform
import re
import socket
from contextlib import suppress
from typing import Any

BACKLOG_BYTES = 32 * 2**10
"""This much waiting ends a rest, and after a read of this size there is none."""
_KERNEL_VERSION = [int(part) for part in re.findall(r"\d+", platform.release())]
CAN_REST = platform.system() == "Linux" and _KERNEL_VERSION >= [4, 18]
"""Other kernels may not wake a reader for the bytes that were already waiting when the mark is lowered."""


def wake_at(connection: Any, waiting_bytes: int) -> None:
    """`connection` is a transport's socket. It may have been closed meanwhile."""
    with suppress(OSError, ValueError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, waiting_bytes)

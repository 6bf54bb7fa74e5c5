"""Goes on reading a response while its reader is held up, into a temporary file.

A connection that is left unread would fill its buffers, and under TLS it loses them if the server closes meanwhile.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from tempfile import SpooledTemporaryFile

from providers.errors import ProviderError
from providers.http.resting import BACKLOG_BYTES

MAX_BYTES = 128 * 2**20
PIECE_BYTES = 8 * 2**10
"""No more than this becomes text before its reader has asked for room."""
IN_MEMORY_BYTES = 64 * 2**10


class Backlog:
    def __init__(self, read: Callable[[], Awaitable[bytes]]) -> None:
        """`read` gives the bytes that have arrived, or none at the end."""
        self._read = read
        self._file: SpooledTemporaryFile[bytes]
        self._filling: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._unread = 0
        """Of the file."""
        self._chunk = BytesIO()
        self._chunk_size = 0

    @property
    def is_behind(self) -> bool:
        """More has arrived than has been read, or much came at once."""
        return bool(self._unread) or self._chunk_size >= BACKLOG_BYTES or self._chunk.tell() < self._chunk_size

    async def read(self) -> bytes:
        if self._filling:
            return await self._read_file(self._filling)
        if piece := self._chunk.read(PIECE_BYTES):
            return piece
        # The old chunk would stay in memory for as long as the server is silent.
        self._chunk = BytesIO()
        self._chunk = BytesIO(chunk := await self._read())
        self._chunk_size = len(chunk)
        return self._chunk.read(PIECE_BYTES)

    async def _read_file(self, filling: asyncio.Task[None]) -> bytes:
        while not self._unread:
            if filling.done():
                filling.result()
                return b""
            self._changed.clear()
            await self._changed.wait()
        self._file.seek(-self._unread, os.SEEK_END)
        chunk = self._file.read(PIECE_BYTES)
        self._unread -= len(chunk)
        if not self._unread:
            self._file.truncate(0)
        return chunk

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """If the block has to wait, the rest of the response goes through the file."""
        start = asyncio.get_running_loop().call_soon(self._start)
        try:
            yield
        finally:
            start.cancel()

    def close(self) -> None:
        self._chunk = BytesIO()
        if self._filling:
            # Nobody is left to hear of a failure after the last read.
            self._filling.add_done_callback(lambda task: task.cancelled() or task.exception())
            self._filling.cancel()
            self._file.close()

    def _start(self) -> None:
        if not self._filling:
            self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, buffering=0)  # noqa: SIM115
            self._filling = asyncio.create_task(self._fill())

    async def _fill(self) -> None:
        try:
            self._write(self._chunk.read())
            self._chunk = BytesIO()
            self._chunk_size = 0
            while chunk := await self._read():
                self._write(chunk)
                self._changed.set()
                # It would stay in memory for as long as the server is silent.
                del chunk
        finally:
            self._changed.set()

    def _write(self, chunk: bytes) -> None:
        if (end := self._file.seek(0, os.SEEK_END)) + len(chunk) > MAX_BYTES:
            raise ProviderError(
                "too_large", f"Over {MAX_BYTES >> 20} MiB of the response came before they could be read"
            )
        try:
            while chunk:
                chunk = chunk[self._file.write(chunk) :]
        except OSError as error:
            self._file.truncate(end)
            raise ProviderError("unavailable", f"A temporary file could not be written ({error.strerror})") from None
        self._unread += self._file.tell() - end

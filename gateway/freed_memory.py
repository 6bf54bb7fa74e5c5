"""Hands freed memory back to the system, so that a share of the budget which has ended is really free."""

import asyncio
import ctypes
import gc
import mmap
import platform
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

LARGE_BYTES = 1_000_000
LEFTOVER_BYTES = 8_000_000
"""How much may be left over from ended shares before it is swept."""
PAUSE_FACTOR = 20
"""A process that stays large is swept again after so many times as long as its last sweep took."""
_STATM = Path("/proc/self/statm")
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def return_freed_memory() -> None:
    """Makes this process hand a large block back as soon as it is freed.

    Left alone, glibc learns to keep blocks of up to 32 MiB, in a separate heap for each thread.
    """
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
        glibc.mallopt(_M_TRIM_THRESHOLD, 4 * LARGE_BYTES)


def sweep() -> None:
    """Frees what only reference cycles hold, and hands back the free pages amid the heap.

    An HTTP library keeps a whole upload in such a cycle. Python counts objects and not bytes, so it sees no hurry.
    """
    gc.collect()
    if glibc := _glibc():
        glibc.malloc_trim(0)


def resident_bytes() -> int:
    """Only Linux tells the memory of a process this cheaply. Elsewhere it is 0, and the shares alone decide."""
    return int(_STATM.read_text().split()[1]) * mmap.PAGESIZE if _STATM.exists() else 0


class Sweeper:
    """Sweeps when the process has grown by more than its shares explain. A sweep holds up the event loop briefly."""

    def __init__(self, held: Callable[[], int]) -> None:
        self._held = held
        self._least = 0
        """Since the last sweep."""
        self._due_at = 0.0

    def sweep_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self._sweep()

    def after_share(self, size: int) -> None:
        if size >= LARGE_BYTES:
            # The holder's own variables still have the bytes.
            asyncio.get_running_loop().call_soon(self._sweep_if_grown)

    def _sweep_if_grown(self) -> None:
        unexplained = self._unexplained()
        self._least = min(self._least, unexplained)
        if unexplained > self._least + LEFTOVER_BYTES:
            self._sweep()

    def _sweep(self) -> None:
        began_at = time.monotonic()
        sweep()
        self._least = self._unexplained()
        self._due_at = time.monotonic() + PAUSE_FACTOR * (time.monotonic() - began_at)

    def _unexplained(self) -> int:
        return resident_bytes() - self._held()


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

"""Watches a daemon's knowledge index on disk, since asking the daemon would add to its CPU time and memory."""

import asyncio
import fcntl

from gateway.knowledge.index import open_index


async def indexed(store_folder, count, meanwhile=lambda: None, timeout_s=600):
    """Waits until the index beside the store holds this many files, and its writer has ended."""
    async with asyncio.timeout(timeout_s):
        while not any(_holds(meta.parent, count) for meta in store_folder.glob(".knowledge/*/meta.json")):
            meanwhile()
            await asyncio.sleep(0.1)


def _holds(index, count):
    with index.with_suffix(".lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return open_index(index).searcher().doc_freq("number", 0) >= count

"""Holds the daemon and its child processes to a cap on memory, by reading the kernel's figures for each of them."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

SAMPLE_S = 0.1
PF_FORKNOEXEC = 0x40


def tree_mb(pid):
    """The sum of each process's own highest resident size, so that a spike between two samples still counts.

    A page that several of them share counts for each, and their peaks count as if they had come together.
    """
    total = 0.0
    # A process may end while it is being read.
    with suppress(FileNotFoundError, ProcessLookupError):
        if peak := re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            total += int(peak[1]) * 1024 / 1e6
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children = map(int, (thread / "children").read_text().split())
            total += sum(tree_mb(child) for child in children if _runs_own_program(child))
    return total


def _runs_own_program(pid):
    """For the instant before it does, a child lives in its parent's memory, and reports all of that as its own."""
    flags = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6]
    return not int(flags) & PF_FORKNOEXEC


class MemoryWatch:
    def __init__(self, daemon, cap_mb):
        assert Path("/proc/thread-self/children").exists(), "this kernel does not list a process's children"
        self._daemon, self._cap_mb = daemon, cap_mb
        self.peak_mb, self.over_cap = 0.0, set()
        """The daemons that passed the cap, by process id."""

    def sample(self):
        used_mb = tree_mb(pid := self._daemon.process.pid)
        self.peak_mb = max(self.peak_mb, used_mb)
        if used_mb > self._cap_mb:
            self.over_cap.add(pid)

    async def run(self):
        while True:
            self.sample()
            await asyncio.sleep(SAMPLE_S)

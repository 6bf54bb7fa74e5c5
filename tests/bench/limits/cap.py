"""One cap on the memory of a process and of all that it starts, which Linux enforces through a cgroup.

The cgroup is made below the benchmark's own, holds only what the benchmark starts in it, and is removed afterwards.
"""

import asyncio
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
HAND_OVER = """
import os, signal, socket, sys
(bench := socket.socket(socket.AF_UNIX)).connect(sys.argv[1])
socket.send_fds(bench, [b"."], [0, 1, 2])
os.closerange(0, 3)
signal.pause()
"""


class Cgroup:
    def __init__(self, path, is_v1):
        self._path = path
        self._is_v1 = is_v1

    @property
    def launcher(self):
        """Put before a command, it runs that in the cgroup. Memory that was taken before joining would not count."""
        return "sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self._path / "cgroup.procs")

    @property
    def kills(self):
        """How many processes the kernel has ended for passing the cap."""
        return self._figure("memory.oom_control" if self._is_v1 else "memory.events", "oom_kill")

    def limit(self, size):
        (self._path / ("memory.limit_in_bytes" if self._is_v1 else "memory.max")).write_text(str(size))
        # Swap would be a way around the cap. A kernel that does not count it has no such file.
        swap = self._path / ("memory.memsw.limit_in_bytes" if self._is_v1 else "memory.swap.max")
        if swap.exists():
            swap.write_text(str(size if self._is_v1 else 0))

    def remove(self):
        """A killed daemon's workers and supervisors take a moment to notice, and to end."""
        deadline = time.monotonic() + 60
        while (self._path / "cgroup.procs").read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
        self._path.rmdir()

    def _figure(self, file, name):
        return int(re.search(rf"^{name} (\d+)", (self._path / file).read_text(), re.M)[1])


@contextmanager
def capped(size):
    """Gives a `Cgroup`, or None if the system allows none."""
    cgroup = None
    with suppress(OSError, TypeError):
        own = Path("/proc/self/cgroup").read_text()
        v1 = re.search(r"^\d+:memory:/(.*)", own, re.M)
        parent = MOUNT / "memory" / v1[1] if v1 else MOUNT / re.search(r"^0::/(.*)", own, re.M)[1]
        # Where this file is missing, the folder is no cgroup, as in a container that is not shown its own.
        if (parent / "cgroup.procs").exists():
            (path := parent / f"draftwire-bench-{os.getpid()}").mkdir()
            try:
                Cgroup(path, bool(v1)).limit(size)
                cgroup = Cgroup(path, bool(v1))
            except OSError:
                path.rmdir()
    try:
        yield cgroup
    finally:
        if cgroup:
            cgroup.remove()


@asynccontextmanager
async def outside_the_cap(*command, cwd=None):
    """Gives settings whose command only hands its pipes to this process, which then starts the real `command`.

    The cap does not cover an owner's programs, and an MCP server would pass it on its own.
    """
    loop, started = asyncio.get_running_loop(), []

    async def serve(listener):
        while True:
            connection, _ = await loop.sock_accept(listener)
            connection.setblocking(True)
            with connection:
                _, pipes, *_ = socket.recv_fds(connection, 1, 3)
            started.append(subprocess.Popen(command, cwd=cwd, stdin=pipes[0], stdout=pipes[1], stderr=pipes[2]))
            for pipe in pipes:
                os.close(pipe)

    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as listener,
    ):
        listener.setblocking(False)
        serving = asyncio.create_task(serve(listener))
        try:
            yield {"command": sys.executable, "args": ["-S", "-c", HAND_OVER, f"{folder}/s"]}
        finally:
            serving.cancel()
            for process in started:
                process.kill()
                process.wait()

"""A program that runs an agent or an MCP server, and ends all that it started once it or the gateway has ended.

Agents run shell commands in process groups of their own, so signalling the agent's group is not enough. And a gateway
that is killed can clean up nothing itself. Usage: supervisor.py GATEWAY_PID COMMAND [ARGUMENT...]
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.1
GRACE_S = 1.5
"""How long the agent has to stop by itself. It knows to, because its input has been closed."""


def supervised(command: str, arguments: Sequence[str]) -> list[str]:
    """The command line that runs a program under this one."""
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), command, *arguments]


def main(gateway: int, command: list[str]) -> int:
    if sys.platform == "linux":
        # A descendant whose parent ends now becomes a child of this process, and not of init.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))
    try:
        agent = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"{command[0]} cannot be started: {error.strerror}", file=sys.stderr)
        return 127
    # The gateway and the agent each notice the other's end only if nobody else holds their pipes.
    os.close(0)
    os.close(1)
    while not signals and os.getppid() == gateway and not _has_ended(agent.pid):
        time.sleep(POLL_S)
    deadline = time.monotonic() + GRACE_S
    while time.monotonic() < deadline and not _has_ended(agent.pid):
        time.sleep(POLL_S)
    with suppress(OSError):
        os.killpg(agent.pid, signal.SIGKILL)
    status = agent.wait()
    _kill_children()
    return status if status >= 0 else 128 - status


def _has_ended(agent: int) -> bool:
    """Also collects the orphans that have ended. The agent is left uncollected, so that its id is not used again."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid == agent:
            return True
        os.waitpid(ended.si_pid, 0)
    return False


def _kill_children() -> None:
    """The children of each one that is killed become ours, and are found in the next round."""
    while killed := [child for child in _children() if _kill(child)]:
        for child in killed:
            os.waitpid(child, 0)


def _kill(process: int) -> bool:
    try:
        os.kill(process, signal.SIGKILL)
    except PermissionError:
        return False
    return True


def _children() -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            # After the program's name, which is in brackets, come its state and its parent.
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(stat.parent.name))
    return children


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))

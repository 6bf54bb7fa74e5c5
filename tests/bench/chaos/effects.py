"""The tools, and what they themselves wrote down of their runs."""

from collections import Counter
from dataclasses import dataclass, field

from mcp.server.auth.middleware.auth_context import get_access_token

from tests.fakes.mcp_oauth import Authority

PYTHON_TOOLS = '''
import asyncio, time

def write(name, line):
    with open(name, "a") as file:
        print(line, file=file)

async def note(errand: int, seconds: float = 0.2) -> str:
    """Has an effect that must not happen twice."""
    write("notes", errand)
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        write("cancelled", f"{errand} {time.monotonic()}")
        raise
    return f"noted {errand}"
'''


class Tracker(Authority):
    """An MCP server to which each person signs in with an account of their own."""

    def __init__(self):
        super().__init__(asks_who=True)

    async def _whoami(self, errand: int) -> str:
        self.callers.append((errand, get_access_token().subject))
        return f"noted {errand}"


@dataclass
class Effects:
    """Each by errand."""

    runs: Counter = field(default_factory=Counter)
    cut_short: set = field(default_factory=set)
    accounts: dict = field(default_factory=dict)


def prepare_tools(home):
    (home / "tool.py").write_text(PYTHON_TOOLS)
    (home / "notes").touch()
    (home / "cancelled").touch()


def read_effects(home, tracker, rollouts):
    """A rollout may cancel a tool that outlasts its grace. A kill leaves no line."""
    runs = Counter(map(int, (home / "notes").read_text().split())) + Counter(number for number, _ in tracker.callers)
    cancelled = map(str.split, (home / "cancelled").read_text().splitlines())
    cut_short = {int(number) for number, at in cancelled if not any(a < float(at) < b for a, b in rollouts)}
    return Effects(runs, cut_short, dict(tracker.callers))

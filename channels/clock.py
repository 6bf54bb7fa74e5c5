"""How far this machine's clock is ahead of a platform's, also after it has been set."""

import time
from typing import Any

SMALLEST_JUMP_S = 2.0
"""The platforms tell their time only in whole seconds."""


def _started_at() -> float:
    """The machine's start, as its clock would date it now. This moves only when the clock is set."""
    # On Linux `monotonic` stands still during a suspension, which would look like a jump.
    uptime_s = time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()
    return time.time() - uptime_s


class ClockDifference:
    """An attribute that is set to a measured difference in seconds, and then follows each jump of our clock.

    Until it is set it stays 0, because a platform that tells no time dates its messages by our clock.
    """

    def __get__(self, owner: Any, kind: type | None = None) -> float:
        measured: tuple[float, float] | None = getattr(owner, "_clock_measured", None)
        if not measured:
            return 0.0
        ahead_s, started_at = measured
        jump_s = _started_at() - started_at
        return ahead_s + jump_s if abs(jump_s) >= SMALLEST_JUMP_S else ahead_s

    def __set__(self, owner: Any, ahead_s: float) -> None:
        owner._clock_measured = ahead_s, _started_at()

"""Compares this machine's clock with a platform's, so that a wrong clock does not make new messages look old."""

import time
from email.utils import mktime_tz, parsedate_tz


def clock_ahead_s(date_header: str | None) -> float:
    """Takes the `Date` header of a response that has just arrived. Gives 0 if it is missing or unreadable."""
    date = parsedate_tz(date_header or "")
    if date is None:
        return 0.0
    try:
        return time.time() - mktime_tz(date)
    except (ValueError, OverflowError):
        return 0.0

"""Finds the IANA name of a time zone that a person, a model or a platform has written."""

import os
import re
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from config.mistakes import closest


def is_zone(name: str) -> bool:
    """Only an exact name counts. It opens one file at most."""
    try:
        return bool(name and ZoneInfo(name))
    except (LookupError, ValueError, OSError):
        return False


def zone_named(written: str) -> str | None:
    """Whatever its case. For a name that is not exactly right, the first call opens hundreds of files."""
    name = written.strip()
    return name if is_zone(name) else _zones().get(name.lower().replace(" ", "_"))


def zone_like(written: str) -> str | None:
    """A suggestion for a name that is no zone, such as a city's."""
    # Etc/GMT+2 is two hours behind UTC, so it would be a bad suggestion for someone who wrote GMT+2.
    if re.search(r"\d", written):
        return None
    places = {lowered: zone for lowered, zone in _zones().items() if not re.search(r"\d", zone)}
    places = {lowered.rpartition("/")[2]: zone for lowered, zone in places.items()} | places
    match = closest(written.strip(), places)
    return places[match] if match else None


def zone_of_process() -> str:
    """The one that `TZ` names. The machine's own does not count, because a replica elsewhere would disagree."""
    name = os.environ.get("TZ", "").removeprefix(":")
    return name if is_zone(name) else "UTC"


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in sorted(available_timezones())}

"""The built-in tool `current_time`."""

import time
from typing import Annotated

from pydantic import Field

from config.cron import local_time
from config.zones import zone_named
from gateway.tasks import in_thread
from gateway.tools.context import context_or_default
from gateway.tools.errors import ToolError


async def current_time(
    timezone: Annotated[str | None, Field(description="An IANA name, such as Asia/Tokyo. Default: the user's.")] = None,
) -> str:
    """The current date and time."""
    zone = await zone_or(timezone, context_or_default().timezone)
    now = local_time(time.time(), zone)
    return f"{now.isoformat(timespec='seconds')} ({now:%A}, {zone})"


async def zone_or(written: str | None, default: str) -> str:
    """The zone that a model has named, if it has."""
    if not written or not written.strip():
        return default
    if not (zone := await in_thread(zone_named, written)):
        raise ToolError(f"Unknown time zone {written!r}. Use an IANA name such as Europe/Paris.")
    return zone

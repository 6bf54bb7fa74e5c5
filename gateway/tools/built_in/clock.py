"""The built-in tool `current_time`."""

from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field

from gateway.tasks import in_thread
from gateway.tools.context import context_or_default
from gateway.tools.errors import ToolError


async def current_time(
    timezone: Annotated[str | None, Field(description="An IANA name, such as Asia/Tokyo. Default: the chat's.")] = None,
) -> str:
    """The current date and time."""
    timezone = (timezone or "").strip() or context_or_default().timezone
    wanted = timezone.lower().replace(" ", "_")
    zone: tzinfo = UTC
    if wanted not in ("", "utc"):
        names = await in_thread(_zone_names)
        if wanted not in names:
            raise ToolError(f"Unknown time zone {timezone!r}. Use an IANA name such as Europe/Paris.")
        zone = ZoneInfo(names[wanted])
    now = datetime.now(zone)
    return f"{now.isoformat(timespec='seconds')} ({now:%A}, {zone})"


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}

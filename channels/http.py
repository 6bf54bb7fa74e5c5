"""What the adapters share about HTTP: downloads, and the platform's clock."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

import aiohttp

from channels.errors import Forbidden, Gone, TooLong, Unavailable, transport_error
from config.network import read_up_to

DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=10, sock_read=20)


async def download(
    session: aiohttp.ClientSession, url: str, max_bytes: int, headers: Mapping[str, str] | None = None
) -> bytes:
    """Raises `TooLong` past `max_bytes`, without reading the rest. No error repeats the secret address."""
    too_long = TooLong(f"the file is larger than {max_bytes} bytes")
    try:
        async with session.get(url, headers=headers, timeout=DOWNLOAD_TIMEOUT, raise_for_status=False) as response:
            if response.status != 200:
                kind = {401: Forbidden, 403: Forbidden, 404: Gone, 410: Gone}.get(response.status, Unavailable)
                raise kind(f"the download was answered with HTTP {response.status}")
            if (response.content_length or 0) > max_bytes:
                raise too_long
            if len(body := await read_up_to(response, max_bytes)) > max_bytes:
                raise too_long
            return body
    except (aiohttp.ClientError, OSError) as error:
        raise transport_error(error) from None


def clock_ahead_s(date_header: str | None) -> float:
    """Takes the `Date` header of a response that has just arrived. Gives 0 if it is missing or unreadable."""
    date = parsedate_tz(date_header or "")
    if date is None:
        return 0.0
    try:
        return time.time() - mktime_tz(date)
    except (ValueError, OverflowError):
        return 0.0

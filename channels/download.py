"""What the adapters share over HTTP. An address may hold a token or a signature, so no error repeats one."""

from collections.abc import Mapping

import aiohttp

from channels.errors import ChannelError, Forbidden, Gone, OutcomeUnknown, TooLong, Unavailable

DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=10, sock_read=20)


def transport_error(error: BaseException) -> ChannelError:
    """Translates a failure below HTTP. Raise the result `from None`: the original may hold the address."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return Unavailable(f"cannot connect to {error.host}:{error.port} ({type(error.os_error).__name__})")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Unavailable("cannot connect in time")
    if isinstance(error, TimeoutError):
        return OutcomeUnknown("no answer in time")
    return OutcomeUnknown(f"the connection failed ({type(error).__name__})")


async def download(
    session: aiohttp.ClientSession, url: str, max_bytes: int, headers: Mapping[str, str] | None = None
) -> bytes:
    """Raises `TooLong` past `max_bytes`, without reading the rest."""
    too_long = TooLong(f"the file is larger than {max_bytes} bytes")
    try:
        async with session.get(url, headers=headers, timeout=DOWNLOAD_TIMEOUT, raise_for_status=False) as response:
            if response.status != 200:
                kind = {401: Forbidden, 403: Forbidden, 404: Gone, 410: Gone}.get(response.status, Unavailable)
                raise kind(f"the download was answered with HTTP {response.status}")
            if (response.content_length or 0) > max_bytes:
                raise too_long
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > max_bytes:
                    raise too_long
            return bytes(body)
    except (aiohttp.ClientError, OSError) as error:
        raise transport_error(error) from None

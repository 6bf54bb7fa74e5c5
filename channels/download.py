"""Downloads a file, up to a size. Its address may hold a token or a signature, so no error repeats it."""

from collections.abc import Mapping

import aiohttp

from channels.errors import Forbidden, Gone, TooLong, Unavailable, transport_error

DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=10, sock_read=20)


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

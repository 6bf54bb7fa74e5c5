"""Connections through a SOCKS proxy, which aiohttp cannot make by itself."""

from asyncio import IncompleteReadError
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError


class SocksConnector(ProxyConnector):
    """Fails as aiohttp's own connector does, so that callers know that no request was sent."""

    async def connect(self, req: aiohttp.ClientRequest, *arguments: Any, **options: Any) -> Connection:
        try:
            return await super().connect(req, *arguments, **options)
        except (ProxyConnectionError, ProxyError, ProxyTimeoutError, IncompleteReadError) as error:
            cause = ConnectionError(0, f"the SOCKS proxy failed: {error}")
            raise aiohttp.ClientProxyConnectionError(req.connection_key, cause) from None

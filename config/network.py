"""Which proxy a connection goes through, and the aiohttp options that use it."""

import re
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic import SecretStr
from yarl import URL

SOCKS_PORT = 1080
KEEP_IDLE_S = 180
"""How long an unused connection is kept. aiohttp's 15 s are less than people take to write their next question, which
would then wait for two handshakes. Routers drop a silent connection without a word, some after only four minutes."""


def proxy_for(url: URL | str, setting: SecretStr | None = None) -> str | None:
    """The `proxy` key wins over the variables. Call it once: aiohttp's `trust_env` looks again for every request."""
    if setting:
        return setting.get_secret_value()
    url, proxies = URL(url), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def proxy_for_model(url: URL, setting: SecretStr | None = None) -> str | None:
    """Models and agents often run on this machine, and few people think of listing it in NO_PROXY."""
    is_local = url.host in ("localhost", "127.0.0.1", "::1")
    return None if is_local and not setting else proxy_for(url, setting)


def through(proxy: str | None, **connector_options: Any) -> dict[str, Any]:
    """The `connector` and `proxy` of a session. The delivery engine bounds the calls, so the pool has no limit."""
    if not connector_options.get("force_close"):
        connector_options["keepalive_timeout"] = KEEP_IDLE_S
    if proxy and proxy.lower().startswith("socks"):
        from config.socks import SocksConnector

        # Host names are always resolved by the proxy, which is all that the `h` asks for.
        # Desktops such as GNOME write plain `socks` in ALL_PROXY.
        url = URL(re.sub(r"(?i)^socks(5h)?:", "socks5:", proxy))
        address = str(url.with_port(url.port or SOCKS_PORT))
        return {"connector": SocksConnector.from_url(address, limit=0, **connector_options), "proxy": None}
    return {"connector": aiohttp.TCPConnector(limit=0, **connector_options), "proxy": proxy}


def open_session(proxy: str | None, *, force_close: bool = False, **options: Any) -> aiohttp.ClientSession:
    """A session that keeps no cookies. `options` are aiohttp's."""
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(), **through(proxy, force_close=force_close), **options
    )


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The body, or its first `limit` bytes and one more, which shows that it is longer."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.read(min(2**18, limit + 1 - len(body)))):
        body += chunk
    return bytes(body)

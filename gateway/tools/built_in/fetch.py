"""The built-in tool `fetch_url`."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import aiohttp
from aiohttp.abc import AbstractResolver

from channels.files import is_text_type
from config.network import read_up_to
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from gateway.tools.readable import readable
from gateway.tools.share import current_share
from gateway.tools.tool import Tool

MAX_BYTES = 2_000_000
PAGE_COPIES = 20
"""As text a byte may take four, and the parser keeps each short line as an object."""
MAX_REDIRECTS = 5
TIMEOUT_S = 30
MAX_HEADER_BYTES = 128_000
"""Some large sites send a content security policy of tens of kilobytes."""
_HEADERS = {"User-Agent": "Draftwire", "Accept": "text/html, text/*;q=0.9, application/json;q=0.9, */*;q=0.1"}
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Special ranges that some supported versions of Python call global, and Azure's host agent.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "3fff::/20")))


class _NotPublicError(OSError):
    """This is an OSError so that aiohttp goes on to try the host's other addresses."""


def fetch_tool(allowed: Sequence[Network] = (), resolver: AbstractResolver | None = None) -> Tool:
    def guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        # The check is made here because every connection needs a socket, whatever lookup or redirect led to it.
        family, kind, protocol, _, address = target
        if not is_reachable(str(address[0]), allowed):
            raise _NotPublicError("not a public address")
        return socket.socket(family, kind, protocol)

    async def fetch_url(url: str) -> str:
        """Fetch a web page by its http or https URL and return it as readable text."""
        url = url.strip() if "://" in url else f"https://{url.strip()}"
        if not url.lower().startswith(("http://", "https://")):
            raise ToolError("Only http and https URLs can be fetched.")
        connector = aiohttp.TCPConnector(resolver=resolver, socket_factory=guarded_socket)
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                aiohttp.ClientSession(
                    connector=connector,
                    headers=_HEADERS,
                    max_line_size=MAX_HEADER_BYTES,
                    max_field_size=MAX_HEADER_BYTES,
                ) as session,
                session.get(url, max_redirects=MAX_REDIRECTS + 1) as response,
            ):
                return await _text_of(response)
        except TimeoutError:
            raise ToolError(f"The page did not arrive within {TIMEOUT_S} s.") from None
        except aiohttp.ClientError as error:
            raise ToolError(_explained(error)) from None

    return replace(Tool.from_function(fetch_url), effect="fetches")


async def _text_of(response: aiohttp.ClientResponse) -> str:
    if not response.ok:
        raise ToolError(f"The server answered with HTTP {response.status}.")
    if not is_text_type(response.content_type):
        raise ToolError(f"The content is {response.content_type}, not text.")
    share = current_share()
    async with share.downloading(MAX_BYTES):
        body = await read_up_to(response, MAX_BYTES)
        await share.take(PAGE_COPIES * len(body))
    text = await in_thread(_decoded, body[:MAX_BYTES], response)
    return f"[Only the first {MAX_BYTES} bytes were read.]\n{text}" if len(body) > MAX_BYTES else text


def _decoded(body: bytes, response: aiohttp.ClientResponse) -> str:
    from w3lib.encoding import html_to_unicode

    _, text = html_to_unicode(response.headers.get("Content-Type"), body, url=str(response.url))
    return readable(text, str(response.url)) if "html" in response.content_type else text


def _explained(error: aiohttp.ClientError) -> str:
    if isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.os_error, _NotPublicError):
        return f"Refused: {error.host} is not a public address."
    if isinstance(error, aiohttp.TooManyRedirects):
        return f"The page redirects more than {MAX_REDIRECTS} times."
    return f"The page could not be fetched. {type(error).__name__}: {error}"


def is_reachable(host: str, allowed: Iterable[Network] = ()) -> bool:
    """Whether a numeric address is public, or inside an allowed network."""
    try:
        written = ip_address(host)
    except ValueError:
        return False
    address = _destination(written)
    if any(written in network or address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _NOT_PUBLIC)


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that carries an IPv4 one leads there."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address

"""A person's browser, as far as signing in needs one."""

import re
from contextlib import suppress

import aiohttp

LINK = re.compile(r"http://127\.0\.0\.1:\d+/connect/[0-9a-f]{32}")
_CODE = re.compile(r"connections (\w{4}-\w{4})")


async def code_from(link, account, deployment):
    """Signs in, and gives the code on the last page, or None if the gateway was away or the link was spent."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:

        async def visit(address, method="GET", **more):
            address = address.replace(deployment.public_url, deployment.url)
            async with http.request(method, address, allow_redirects=False, **more) as response:
                page, onward = await response.text(), response.headers.get("Location")
            return await visit(onward) if onward else (address, page)

        with suppress(aiohttp.ClientError):
            address, _ = await visit(link)
            if "/login/" in address:
                _, page = await visit(address, "POST", data={"name": account})
                return (found := _CODE.search(page)) and found[1]
    return None

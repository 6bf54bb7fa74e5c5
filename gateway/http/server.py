"""The HTTP listener: health, metrics, webhooks, the API and the pages."""

import asyncio
import sys

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from config.schema.root import http_address
from gateway.http.api.routes import ApiRoutes
from gateway.http.connect import ConnectPages
from gateway.http.guard import NEEDS_TOKEN, is_loopback
from gateway.http.host import Host
from gateway.http.routes import Pages

WEBHOOK_TIMEOUT_S = 10.0
MAX_BODY_BYTES = 2**21
log = structlog.get_logger()


class Server:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._pages = Pages(host)
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post("/webhooks/{channel}", self._webhook)
        app.add_subapp("/api", ApiRoutes(host).application())
        app.add_routes(self._pages.routes())
        app.add_routes(ConnectPages(host).routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)

    async def start(self, address: str, port: int) -> int:
        """Gives the port, which matters when it was left to the system."""
        await self._runner.setup()
        await web.TCPSite(self._runner, address, port).start()
        self._pages.main.guard.on_loopback = all(is_loopback(bound[0]) for bound in self._runner.addresses)
        return int(self._runner.addresses[0][1])

    def announce_pages(self, address: str, port: int) -> None:
        """Tells a person at a terminal where to point a browser. Everyone else has the log."""
        has_chat = bool(self._pages.web_channels())
        if self._pages.main.guard.closed:
            (log.warning if has_chat else log.info)(NEEDS_TOKEN)
        elif sys.stdout.isatty():
            url = http_address("localhost" if address in ("0.0.0.0", "::") else address, port)
            chat = f"  Chat:    {url}/\n" if has_chat else ""
            print(f"\n{chat}  Status:  {url}/status\n", flush=True)

    async def end_outdated_sessions(self) -> None:
        """Signs out, for good, the browsers that signed in with another token than the present one."""
        for entrance in self._pages.entrances:
            await entrance.sessions.end_those_of_other_tokens(self._host.services.database)

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _healthz(self, request: web.Request) -> web.Response:
        """Liveness ignores platform and database outages, because restarting the process would not fix them."""
        return web.json_response(self._report(None))

    async def _readyz(self, request: web.Request) -> web.Response:
        report = self._report(request.query.get("channel"))
        return web.json_response(report, status=200 if report["ready"] else 503)

    def _report(self, only: str | None) -> dict[str, object]:
        host = self._host
        if only is not None and only not in host.runners:
            raise web.HTTPNotFound(text="no such channel")
        health = {name: runner.health() for name, runner in host.runners.items() if only in (None, name)}
        store_error = host.services.database.health.fault
        return {
            "ready": host.serving and not store_error and all(each.ready for each in health.values()),
            "store": store_error or "ok",
            "channels": {
                name: {"ready": each.ready, "state": each.state, "last_error": each.last_error}
                for name, each in health.items()
            },
        }

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _webhook(self, request: web.Request) -> web.StreamResponse:
        if not (runner := self._host.runners.get(request.match_info["channel"])):
            # A process that is starting or stopping has no channels, and a platform does not try again after a 404.
            raise web.HTTPNotFound if self._host.serving else web.HTTPServiceUnavailable
        if runner.stopping or not runner.connection.is_open:
            raise web.HTTPServiceUnavailable
        try:
            async with asyncio.timeout(WEBHOOK_TIMEOUT_S):
                return await runner.channel.webhook(request, runner.connection)
        except TimeoutError:
            # Not acknowledged, so the platform delivers it again.
            raise web.HTTPServiceUnavailable from None

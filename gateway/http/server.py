"""The HTTP listener: health, metrics, webhooks and the pages."""

import asyncio
import sys
from typing import TYPE_CHECKING

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gateway.http.guard import NEEDS_TOKEN, is_loopback
from gateway.http.routes import Pages
from gateway.logs import redact

if TYPE_CHECKING:
    from gateway.app.daemon import Daemon

WEBHOOK_TIMEOUT_S = 10.0
MAX_BODY_BYTES = 2**21
log = structlog.get_logger()


class Server:
    def __init__(self, daemon: "Daemon") -> None:
        self._daemon = daemon
        self._pages = Pages(daemon)
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post("/webhooks/{channel}", self._webhook)
        app.add_routes(self._pages.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)

    async def start(self, host: str, port: int) -> int:
        """Gives the port, which matters when it was left to the system."""
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port).start()
        self._pages.guard.on_loopback = all(is_loopback(address[0]) for address in self._runner.addresses)
        return int(self._runner.addresses[0][1])

    def announce_pages(self, host: str, port: int) -> None:
        """Tells a person at a terminal where to point a browser. Everyone else has the log."""
        has_chat = bool(self._pages.web_channels())
        if self._pages.guard.closed:
            (log.warning if has_chat else log.info)(NEEDS_TOKEN)
        elif sys.stdout.isatty():
            host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            chat = f"  Chat:    http://{host}:{port}/\n" if has_chat else ""
            print(f"\n{chat}  Status:  http://{host}:{port}/status\n", flush=True)

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _healthz(self, request: web.Request) -> web.Response:
        """The process is alive. A channel's fault is named here, but a restart would not mend it."""
        return web.json_response(self._report(None))

    async def _readyz(self, request: web.Request) -> web.Response:
        report = self._report(request.query.get("channel"))
        return web.json_response(report, status=200 if report["ready"] else 503)

    def _report(self, only: str | None) -> dict[str, object]:
        daemon = self._daemon
        if only is not None and only not in daemon.runners:
            raise web.HTTPNotFound(text="no such channel")
        health = {name: runner.health() for name, runner in daemon.runners.items() if only in (None, name)}
        store_error = daemon.services.database.error
        return {
            "ready": daemon.serving and not store_error and all(each.ready for each in health.values()),
            "store": redact(store_error or "ok"),
            "channels": {
                name: {"ready": each.ready, "state": each.state, "last_error": each.last_error}
                for name, each in health.items()
            },
        }

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _webhook(self, request: web.Request) -> web.StreamResponse:
        if not (runner := self._daemon.runners.get(request.match_info["channel"])):
            raise web.HTTPNotFound
        if runner.stopping or not runner.connection.intake:
            raise web.HTTPServiceUnavailable
        try:
            async with asyncio.timeout(WEBHOOK_TIMEOUT_S):
                return await runner.channel.webhook(request, runner.connection)
        except TimeoutError:
            # Not acknowledged, so the platform delivers it again.
            raise web.HTTPServiceUnavailable from None

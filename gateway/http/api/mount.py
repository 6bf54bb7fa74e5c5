"""Stands in for the API until a client is configured and calls it."""

from importlib import import_module

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.http.host import Host
from gateway.tasks import in_thread

OFF = "The API is off. Add a client under `api.clients` to turn it on."


class Mount:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._handle: Handler | None = None

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", r"/api/{path:[\s\S]*}", self._serve)]

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if not self._host.services.settings.api.clients:
            return web.json_response({"error": OFF, "field": None}, status=404)
        if not self._handle:
            module = await in_thread(import_module, "gateway.http.api.routes")
            self._handle = self._handle or module.Api(self._host).handle
        return await self._handle(request)

"""An aiohttp server on a free loopback port, as an async context manager."""

from aiohttp import web


class LoopbackServer:
    tls = None
    """An `ssl.SSLContext`, if it is to speak HTTPS."""

    def __init__(self):
        self.url = ""

    def routes(self):
        raise NotImplementedError

    def mount(self, app):
        app.add_routes(self.routes())

    async def __aenter__(self):
        app = web.Application(client_max_size=2**26)
        self.mount(app)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048, ssl_context=self.tls).start()
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def listen_at(self, path):
        """Also serves on a Unix socket."""
        await web.UnixSite(self._runner, path).start()

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    @property
    def requests_begun(self):
        """Counts a long poll when it arrives, and not when it is answered."""
        return self._runner.server.requests_count

"""The gateway's processes, behind one address as a load balancer would have them."""

import asyncio
import signal
import time

from tests.daemon import Daemon

GRACE_S = 1


class Deployment:
    def __init__(self, home, config, platforms, ended_at, rollouts):
        """`ended_at` gets each moment at which work under way may have been cut off, and `rollouts` their spans."""
        self._platforms, self._ended_at = platforms, ended_at
        self._can_overlap = config["storage"]["url"].startswith("postgres")
        self.kills, self.rollouts = 0, rollouts
        self._current, self._spare = Daemon(home, config, warm=True), Daemon(home, config, warm=True)
        self._spare.path = home / "spare.yaml"
        self.public_url = self.url
        for daemon in (self._current, self._spare):
            daemon.configure({"server": {"public_url": self.public_url}, "recovery": {"shutdown_grace_s": GRACE_S}})

    @property
    def url(self):
        return self._current.url

    @property
    def process(self):
        return self._current.process

    @property
    def log(self):
        """Of all the processes so far."""
        return self._current.log

    async def start(self, *platforms):
        await self._current.start(*platforms)

    async def close(self):
        for daemon in (self._current, self._spare):
            if daemon.process:
                await daemon.kill()

    async def kill_and_restart(self):
        self.kills += 1
        await self._end(signal.SIGKILL)
        await self.start()

    async def roll_out(self):
        """With PostgreSQL the new process starts beside the old one. With SQLite it has to wait for it."""
        began_at = time.monotonic()
        if self._can_overlap:
            await self._spare.start()
            await asyncio.sleep(1)
            self._current, self._spare = self._spare, self._current
            status = await self._spare.stop()
        else:
            status = await self._end(signal.SIGTERM)
            await self.start()
        assert status == 0, self.log[-3000:]
        self.rollouts.append((began_at, time.monotonic()))

    async def _end(self, how):
        self._ended_at.append(time.monotonic())
        self._note_absence()
        grace = asyncio.get_running_loop().call_later(GRACE_S, lambda: self._ended_at.append(time.monotonic()))
        status = await self._current.stop(how)
        grace.cancel()
        # A connection that it was just making may have reached a platform since.
        self._note_absence()
        return status

    def _note_absence(self):
        for platform in self._platforms:
            platform.connected.clear()

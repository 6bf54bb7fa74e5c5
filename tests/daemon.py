"""Runs the real `draftwire run` as a process of its own."""

import asyncio
import inspect
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

from tests.warm import start_warm

DRAFTWIRE = str(Path(sys.executable).with_name("draftwire"))
WEBHOOK_CALLERS = set()
"""The running fakes that must be told where each daemon listens."""


async def until(condition, timeout_s=30):
    """Waits for a condition, sync or async, and gives its value. The timeout only bounds a failure."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"never came true: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(0.02)


def free_port():
    """A port that a server can bind, and that the system gives to no other test for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        # The side that closes first waits in TIME_WAIT, which keeps its port from being picked at random.
        accepted, _ = listener.accept()
        accepted.close()
        return listener.getsockname()[1]


def merged(base, extra):
    both = {k: merged(base[k], v) for k, v in extra.items() if isinstance(v, dict) and isinstance(base.get(k), dict)}
    return base | extra | both


class Daemon:
    def __init__(self, home, config, *, warm=False):
        """A `warm` daemon starts much sooner, but says nothing true about imports, start-up time or memory."""
        self.home, self.path, self.process, self.warm = home, home / "draftwire.yaml", None, warm
        self.config = {"server": {"port": free_port()}}
        self.launcher = ()
        """A command that runs the daemon's own."""
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        home.mkdir(exist_ok=True)
        self.configure(config)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.config['server']['port']}"

    @property
    def log(self):
        return (self.home / "log").read_text()

    def configure(self, changes):
        self.config = merged(self.config, changes)
        self.path.write_text(json.dumps(self.config, indent=1))

    def _give_webhooks(self):
        for platform in WEBHOOK_CALLERS:
            for name, keys in self.config.get("channels", {}).items():
                if keys.get("app_id") == platform.app_id:
                    platform.webhook_at(f"{self.url}/webhooks/{name}")

    async def start(self, *platforms):
        """Starts the process and waits until it has connected to each platform."""
        for platform in platforms:
            platform.connected.clear()
        self._give_webhooks()
        command, env = (DRAFTWIRE, "run", "--config", self.path), self.env
        with (self.home / "log").open("a") as log:
            if self.warm:
                self.process = await start_warm(*command, cwd=self.home, env=env, log=log.name)
            else:
                self.process = await asyncio.create_subprocess_exec(
                    *self.launcher, *command, cwd=self.home, env=env, stdout=log, stderr=log
                )
        await until(lambda: self.process.returncode is not None or all(p.connected.is_set() for p in platforms), 60)
        assert self.process.returncode is None, self.log

    async def stop(self, how=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(how)
        return await self.process.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)

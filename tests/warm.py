"""Starts `draftwire` commands cheaply, by forking them from one process that has already done the imports.

Each is still a process of its own, which can be signalled, frozen and killed. This file is also the script of the
forking process. That process reads one JSON request a line, answers each with one line, and ends with its input.
"""

import asyncio
import atexit
import gc
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import threading
from functools import cache
from importlib import import_module

from channels.registry import installed_platforms
from config.schema.root import settings_model

PRELOADED = (
    "gateway.cli", "gateway.app.daemon", "alembic.command", "asyncpg", "jsonschema", "mcp", "polib",
    "gateway.backends.outside.acp.sessions", "gateway.tools.mcp.transports", "httpcore2", "mcp.client.oauth",
    "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "sqlalchemy.ext.asyncio",
)  # fmt: skip
"""With the platforms' adapters and the providers' formats. None of them may start a thread when it is imported."""


class WarmProcess:
    """Offers what the tests use of `asyncio.subprocess.Process`."""

    def __init__(self, pid):
        self.pid, self._returncode = pid, None

    @property
    def returncode(self):
        if self._returncode is None:
            self._returncode = _ask({"poll": self.pid})
        return self._returncode

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self._returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def start_warm(*command, cwd, env, log):
    """`command` begins with a Python script. Its output is appended to the file `log`."""
    request = {"command": [str(part) for part in command], "cwd": str(cwd), "env": env, "log": str(log)}
    return WarmProcess(await asyncio.to_thread(_ask, request))


_one_request_at_a_time = threading.Lock()


def _ask(request):
    with _one_request_at_a_time:
        forker = _forker()
        print(json.dumps(request), file=forker.stdin, flush=True)
        answer = forker.stdout.readline()
    assert answer, "the process that forks daemons has ended; its traceback is on standard error"
    return json.loads(answer)


@cache
def _forker():
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    forker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env={"PATH": os.environ["PATH"]})
    atexit.register(forker.communicate)
    return forker


def _preload():
    gc.disable()
    for module in PRELOADED:
        import_module(module)
    for module in pkgutil.iter_modules(import_module("providers.formats").__path__):
        import_module(f"providers.formats.{module.name}")
    for platform in installed_platforms().values():
        platform.load_adapter()
    # Building the settings' validator would be half of each child's start.
    settings_model(installed_platforms()).model_rebuild()
    # Otherwise each child's first collection would touch, and so copy, every page of memory.
    gc.freeze()
    gc.enable()


def _serve():
    """Returns a request in each child, and None in the forking process once its input has ended."""
    running = set()
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            running.discard(ended)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        else:
            answer = os.fork()
            if not answer:
                return request
            running.add(answer)
        print(json.dumps(answer), flush=True)
    for pid in running:
        os.kill(pid, signal.SIGKILL)
    return None


def _become(command, cwd, env, log):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    _preload()
    if request := _serve():
        _become(**request)

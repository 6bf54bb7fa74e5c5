"""Starts `draftwire` commands cheaply, by forking them from one process that has already done the imports.

Each is still a process of its own, which can be signalled, frozen and killed. This file is also the script of the
forking process. Each connection to its socket brings one JSON request, and gets two numbers back: the child's id at
once, and its exit status when it has ended. The forking process ends with its own input.
"""

import asyncio
import atexit
import gc
import json
import linecache
import os
import pkgutil
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from channels.registry import installed_platforms
from config.language.catalogue import SHIPPED, catalogue
from config.schema.fields import Section
from config.schema.root import settings_model

PRELOADED = (
    "gateway.cli", "gateway.app.daemon", "alembic.command", "asyncpg", "jsonschema", "mcp", "polib",
    "gateway.backends.outside.acp.sessions", "gateway.tools.mcp.transports", "httpcore2", "mcp.client.oauth",
    "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite", "sqlalchemy.ext.asyncio",
    "channels.broken", "encodings.idna", "encodings.utf_8_sig", "gateway.app.doctor",
)  # fmt: skip
"""With the platforms' adapters and the providers' formats. None of them may start a thread when it is imported."""
ADDRESS_VARIABLE = "TESTS_FORKER"
ANSWER = struct.Struct("i")


class WarmProcess:
    """Offers what the tests use of `asyncio.subprocess.Process`."""

    def __init__(self, request):
        self._forker = socket.socket(socket.AF_UNIX)
        self._forker.connect(forker_address())
        self._forker.sendall(json.dumps(request).encode() + b"\n")
        self.pid = self._next_answer()
        self._forker.setblocking(False)
        self._returncode = None

    def _next_answer(self):
        answer = self._forker.recv(ANSWER.size)
        assert answer, "the process that forks daemons has ended; its traceback is on standard error"
        return ANSWER.unpack(answer)[0]

    @property
    def returncode(self):
        if self._returncode is None:
            with suppress(BlockingIOError):
                self._returncode = self._next_answer()
                self._forker.close()
        return self._returncode

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def start_warm(*command, cwd, env, log):
    """`command` begins with a Python script. Its output is appended to the file `log`."""
    return await asyncio.to_thread(_start, command, cwd, env, log, log)


def run_warm(*command, cwd=".", env=None):
    """Like `subprocess.run` with its output captured as text. Without `env` the command has no variables."""
    with NamedTemporaryFile("r", encoding="utf-8") as output, NamedTemporaryFile("r", encoding="utf-8") as errors:
        process = _start(command, cwd, env or {}, output.name, errors.name)
        try:
            while process.returncode is None:
                time.sleep(0.01)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.returncode, output.read(), errors.read())


def _start(command, cwd, env, *outputs):
    request = {"command": list(map(str, command)), "env": env, "outputs": list(map(str, outputs))}
    return WarmProcess(request | {"cwd": str(Path(cwd).absolute()), "niceness": os.nice(0)})


def forker_address():
    """Starts the forking process, unless this process or one of its ancestors has done so."""
    with _starting:
        if ADDRESS_VARIABLE not in os.environ:
            os.environ[ADDRESS_VARIABLE] = _start_forker()
    return os.environ[ADDRESS_VARIABLE]


_starting = threading.Lock()


def _start_forker():
    folder = TemporaryDirectory(prefix="draftwire-forker-")
    atexit.register(folder.cleanup)
    with socket.create_server(address := f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        env = {"PATH": os.environ["PATH"]}
        forker = subprocess.Popen(command, stdin=subprocess.PIPE, env=env, pass_fds=[listener.fileno()])
    atexit.register(forker.communicate)
    return address


def keep_catalogues():
    """To save memory, a bot reads every catalogue anew for its menu of commands. Hundreds of bots start in a run."""
    import_module("config.language").read_catalogue = catalogue


def _preload():
    gc.disable()
    for module in PRELOADED:
        import_module(module)
    for module in pkgutil.iter_modules(import_module("providers.formats").__path__):
        import_module(f"providers.formats.{module.name}")
    for platform in installed_platforms().values():
        platform.load_adapter()
    _fill_caches()
    # A daemon does this once it has started, which would copy each page that holds such text.
    linecache.clearcache()
    # Otherwise each child's first collection would touch, and so copy, every page of memory.
    gc.freeze()
    gc.enable()


def _fill_caches():
    """Does once what each child would do on first use, and what depends on nothing that a test sets up."""
    from sqlalchemy import create_engine

    from gateway.store import codec, schema, tables
    from gateway.store.errors import UnreadableRow

    settings_model(installed_platforms()).model_rebuild()
    sections = [Section]
    for section in sections:
        sections += section.__subclasses__()
        section.model_rebuild()
    for each in vars(codec).values():
        if isinstance(each, codec.Codec):
            with suppress(UnreadableRow):
                each.load(each.dump(None))
    with create_engine("sqlite://").begin() as db:
        schema.prepare(db)
        for table in tables.metadata.tables.values():
            db.execute(table.select())
    keep_catalogues()
    for code in SHIPPED:
        catalogue(code)
    _rehearse_start()


def _rehearse_start():
    """Builds the command line's parser, and compiles the patterns of the YAML reader and of the server's routes."""
    import typer.main

    from config.loading.loader import load
    from gateway.app.daemon import Daemon
    from gateway.cli import app

    # Typer would build the parser again at each call.
    typer.main.get_command = cache(typer.main.get_command)
    typer.main.get_command(app)
    with TemporaryDirectory() as home:
        path = Path(home, "draftwire.yaml")
        path.write_text(json.dumps({"providers": {"main": {"model": "m"}}, "server": {"port": 1}}))
        Daemon(load(path, installed_platforms()))


def _serve(listener):
    """Returns a request in each child, and None in the forking process once its input has ended."""
    running = {}
    while sys.stdin not in (ready := select.select([listener, sys.stdin], [], [], 0.01)[0]):
        if ready:
            connection, _ = listener.accept()
            with connection.makefile() as lines:
                request = json.loads(lines.readline())
            if not (pid := os.fork()):
                for inherited in (listener, connection, *running.values()):
                    inherited.close()
                return request
            running[pid] = connection
            _answer(connection, pid)
        while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            with running.pop(pid) as connection:
                _answer(connection, os.waitstatus_to_exitcode(status))
    for pid in running:
        os.kill(pid, signal.SIGKILL)
    return None


def _answer(connection, number):
    with suppress(ConnectionError):
        connection.sendall(ANSWER.pack(number))


_exit_statuses = []


def _become(command, cwd, env, outputs, niceness):
    os.nice(max(0, niceness - os.nice(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    try:
        runpy.run_path(command[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, int):
            _exit_statuses.append(ending.code)
        raise


def _leave_at_once():
    """Runs after the threads and the other exit handlers. Freeing every module would cost as much as starting did."""
    for status in _exit_statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    atexit.register(_leave_at_once)
    _preload()
    if request := _serve(socket.socket(fileno=int(sys.argv[1]))):
        _become(**request)

"""A real PostgreSQL server, installed by `.ci/postgres`."""

import asyncio
import itertools
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import pytest

from tests.daemon import free_port
from tests.real.servers import started_once

CACHE = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache" / "draftwire-tests") / "postgres"
PASSWORD = "tests-own-password"


def programs():
    """The folder that holds the server's programs, if there is one."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin")), str(CACHE / "bin")]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, auth="scram-sha-256"):
        self._auth = auth
        self.port, self._programs, self._names = free_port(), programs(), itertools.count()
        # The server refuses to run as root, and pytest's own folders are closed to other users.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._home = Path(tempfile.mkdtemp(prefix="draftwire-postgres-"))
        self.data = self._home / "data"
        self._running = False

    def __enter__(self):
        (self._home / "password").write_text(PASSWORD)
        for path in (self._home, self._home / "password") if self._user else ():
            shutil.chown(path, self._user)
        login = ("--username=draftwire", "--pwfile=password", f"--auth={self._auth}")
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login, "data")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._home)

    def start(self):
        if not self._running:
            options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
            self._run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)
        self._running = True

    def stop(self):
        if self._running:
            self._run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "fast")
        self._running = False

    def url(self, database):
        return f"postgresql://draftwire:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Gives the URL of a new, empty database."""
        self.start()
        self.query(self.url("postgres"), f"CREATE DATABASE {(name := f'store{next(self._names)}')}")
        return self.url(name)

    def query(self, url, sql):
        """Gives the first column of each row. It blocks, so that callers need not await it."""

        async def fetch():
            connection = await asyncpg.connect(url)
            try:
                return [row[0] for row in await connection.fetch(sql)]
            finally:
                await connection.close()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, fetch()).result()

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._home, user=self._user, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    if not programs():
        give_up = pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up("PostgreSQL is not installed: run .ci/postgres")
    # SCRAM is slow on purpose, and the tests connect thousands of times. `test_postgres_url.py` does use it.
    return started_once(pytestconfig, Postgres, "password")


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store_url(request, tmp_path):
    """An empty store of each kind in turn."""
    return f"sqlite:///{tmp_path}/store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")

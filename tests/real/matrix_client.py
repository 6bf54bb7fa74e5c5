"""matrix-js-sdk, which Element Web is built on, as a person's client. `.ci/matrix-js-sdk` installs it."""

import asyncio
import json
import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache" / "draftwire-tests") / "matrix-js-sdk"


class Client:
    def __init__(self, process, log):
        self.process, self._log = process, log

    async def call(self, name, *parameters):
        """Runs one of the `calls` in matrix_client.mjs."""
        self.process.stdin.write(json.dumps([name, *parameters]).encode() + b"\n")
        return await self.answer()

    async def answer(self):
        line = await self.process.stdout.readline()
        assert line, self._log.read_text()[-3000:]
        return json.loads(line)


@pytest.fixture
async def strict_client(tmp_path):
    """`await strict_client(account)` gives a cross-signed client that trusts only cross-signed devices."""
    if not any(ROOT.glob("ready-*")):
        give_up = pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up("matrix-js-sdk is not installed: run .ci/matrix-js-sdk")
    clients = []

    async def start(account):
        log, pipe = tmp_path / f"{account.device}.log", asyncio.subprocess.PIPE
        command = ROOT / "env/bin/node", Path(__file__).with_suffix(".mjs"), ROOT
        with log.open("w") as errors:
            login = account.url, account.id, account.device, account.token
            process = await asyncio.create_subprocess_exec(
                *command, *login, stdin=pipe, stdout=pipe, stderr=errors, limit=2**24
            )
        clients.append(client := Client(process, log))
        await client.answer()
        return client

    yield start
    for client in clients:
        if client.process.returncode is None:
            client.process.kill()
        await client.process.wait()

"""Draftwire as installed outside the checkout. `.ci/package` installs it and runs this."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from gateway.store.tables import REVISIONS
from tests.daemon import free_port, until
from tests.deploy.shipped import CHECKOUT
from tests.deploy.visitor import answers, drafts
from tests.fakes import acp_agent
from tests.fakes.telegram import FakeTelegram

MIGRATE = """
from sqlalchemy import create_engine
from gateway.store import schema

with create_engine("sqlite://").begin() as connection:
    schema.migrate(connection)
    print(schema.revision_of(connection))
"""


@pytest.fixture(params=["wheel", "git"])
def installed(request):
    """The tool's own environment."""
    return Path(os.environ["DRAFTWIRE_TEST_INSTALLS"], request.param, "draftwire")


@asynccontextmanager
async def running(installed, home):
    """Gives the gateway's address."""
    port = free_port()
    variables = {"HOME": str(home), "DRAFTWIRE_PORT": str(port)}
    process = await asyncio.create_subprocess_exec(installed.parent / "bin/draftwire", "run", cwd=home, env=variables)
    try:
        await answers(f"http://127.0.0.1:{port}/readyz")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        status = await process.wait()
    assert status == 0


async def test_a_first_run_streams_the_tour_into_the_web_chat(installed, tmp_path):
    async with running(installed, tmp_path) as url:
        seen = await drafts(url, "to start from")
    assert len(set(seen)) > 3
    assert "<strong>This is a scripted tour" in seen[-1]


async def test_an_acp_agent_answers_with_the_libraries_that_an_install_picks(installed, tmp_path):
    """`uv tool install` does not read the lock file."""
    (work := tmp_path / "work").mkdir()
    agent = {"type": "acp", "command": sys.executable, "args": ["-I", acp_agent.__file__], "cwd": str(work)}
    async with FakeTelegram() as telegram:
        channels = {"telegram": telegram.config() | {"allow_from": [1]}}
        (tmp_path / "draftwire.yaml").write_text(json.dumps({"agents": {"default": agent}, "channels": channels}))
        async with running(installed, tmp_path):
            await telegram.say("hello")
            await until(lambda: telegram.messages() and not telegram.messages()[-1].buttons)
    activity = subprocess.check_output(
        [installed.parent / "bin/draftwire", "activity", "--format", "json"], cwd=tmp_path
    )
    assert [row["outcome"] for row in json.loads(activity)] == ["answered"]


def test_the_migrations_run(installed, tmp_path):
    output = subprocess.check_output([installed / "bin/python", "-I", "-c", MIGRATE], cwd=tmp_path, text=True)
    assert output.split()[-1] == REVISIONS[-1]


def test_every_page_and_template_is_packaged(installed):
    (packages,) = installed.glob("lib/python*/site-packages")
    patterns = ("channels/web/static/*", "gateway/http/static/*", "config/starter.yaml", "draftwire/py.typed")
    for pattern in patterns:
        wanted = {path.name for path in CHECKOUT.glob(pattern)}
        assert wanted
        assert {path.name for path in packages.glob(pattern)} == wanted

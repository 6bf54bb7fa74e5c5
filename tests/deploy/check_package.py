"""Draftwire as installed outside the checkout. `.ci/package` installs it and runs this."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from gateway.store.tables import REVISIONS
from tests.daemon import free_port
from tests.deploy.shipped import CHECKOUT
from tests.deploy.visitor import answers, drafts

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


async def test_a_first_run_streams_the_tour_into_the_web_chat(installed, tmp_path):
    port = free_port()
    variables = {"HOME": str(tmp_path), "DRAFTWIRE_PORT": str(port)}
    process = await asyncio.create_subprocess_exec(
        installed.parent / "bin/draftwire", "run", cwd=tmp_path, env=variables
    )
    try:
        await answers(f"http://127.0.0.1:{port}/readyz")
        seen = await drafts(f"http://127.0.0.1:{port}", "to start from")
    finally:
        process.terminate()
        status = await process.wait()
    assert len(set(seen)) > 3
    assert "<strong>This is a scripted tour" in seen[-1]
    assert status == 0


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

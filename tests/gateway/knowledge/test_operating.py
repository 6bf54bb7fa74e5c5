"""What an operator sees of a folder: `check`, `search`, `doctor` and the status page, beside a real daemon."""

import asyncio
import json

import aiohttp
import pytest

from channels.registry import installed_platforms
from config.loading.loader import load
from config.mistakes import ConfigError
from tests.conftest import only
from tests.daemon import DRAFTWIRE, until
from tests.gateway.knowledge.test_folder import write
from tests.gateway.knowledge.test_in_a_chat import searching
from tests.gateway.readiness import reported
from tests.warm import run_warm


async def printed_by(daemon, *arguments):
    return (await asyncio.to_thread(run_warm, DRAFTWIRE, *arguments, "--config", daemon.path)).stdout


async def has_indexed(daemon, files):
    return any(f"{files} are indexed" in folder["detail"] for folder in await reported(daemon, "knowledge"))


@only("telegram")
async def test_a_folder_that_a_reload_adds_is_followed_across_a_kill(platform, model, begin, tmp_path):
    write(docs := tmp_path / "docs", {"leave.md": "Employees get 20 days.", "bad.pdf": "%PDF-1.7 broken"})
    scene = await begin()
    daemon = scene.daemon
    folder = {"path": str(docs), "base_url": "https://wiki.example"}
    daemon.configure({"knowledge": {"docs": folder}, "agents": {"default": {"knowledge": ["docs"]}}})
    await until(lambda: has_indexed(daemon, "1 of 2 files"))
    async with aiohttp.request("GET", f"{daemon.url}/status.json") as response:
        assert "bad.pdf" in json.dumps((await response.json())["problems"])
    assert "bad.pdf" in await printed_by(daemon, "doctor")

    await daemon.kill()
    await daemon.start(platform)
    write(docs, {"leave.md": "Employees get 30 days.", "bad.pdf": "Mended."})
    await until(lambda: has_indexed(daemon, "2 of 2 files"))
    model.script = searching("days off", "Thirty (leave.md).")
    assert "Sources:\n1. leave.md" in await scene.ask("How much leave?")
    result = model.requests[-1]["messages"][-1]["content"]
    assert result == "[Source: docs/leave.md#1]\nEmployees get 30 days."
    assert await printed_by(daemon, "search", "days", "off") == f"{result}\n"


@pytest.mark.parametrize(
    ("folder", "used", "mistake"),
    [
        ({"path": "dosc"}, "docs", "there is no folder"),
        ({"path": "."}, "docs", "holds the configuration"),
        ({"path": "docs"}, "doc", "unknown folder `doc`"),
        ({"path": "docs", "allow_from": "role:staff"}, "docs", "unknown role `staff`"),
    ],
)
def test_a_mistake_is_named(tmp_path, folder, used, mistake):
    config = {"providers": {"main": {"model": "gpt-4o"}}, "channels": {"web": {}}, "knowledge": {"docs": folder}}
    config["agents"] = {"default": {"provider": "main", "knowledge": [used]}}
    write(tmp_path, {"docs/a.txt": "apples", "draftwire.yaml": json.dumps(config)})
    with pytest.raises(ConfigError, match=mistake):
        load(tmp_path / "draftwire.yaml", installed_platforms())

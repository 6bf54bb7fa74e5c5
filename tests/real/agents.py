"""Real outside agents, installed by `.ci/agents`. The scripted model drives each, and each has a tool named `bash`."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest

ROOT = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache" / "draftwire-tests") / "agents"
PROGRAMS = Path(__file__).with_name("agent_programs")
SERVERS = {
    "pydantic-ai": ("ag_ui", "current", "ag_ui_server.py"),
    "a2a-1.0": ("a2a", "current", "a2a_server.py"),
    "a2a-0.3": ("a2a", "a2a-0.3", "a2a_server.py"),
    "a2a-1.0-unstreamed": ("a2a", "current", "a2a_server.py", "unstreamed"),
    "a2a-0.3-unstreamed": ("a2a", "a2a-0.3", "a2a_server.py", "unstreamed"),
    "langgraph-manual": ("ag_ui", "../langgraph", "langgraph_server.py", "manual"),
    "langgraph-recipe": ("ag_ui", "../langgraph", "langgraph_server.py", "recipe"),
    "langgraph-recipe-structured": ("ag_ui", "../langgraph", "langgraph_server.py", "recipe", "structured"),
    "langgraph-middleware": ("ag_ui", "../langgraph", "langgraph_server.py", "middleware"),
    "langgraph-middleware-structured": ("ag_ui", "../langgraph", "langgraph_server.py", "middleware", "structured"),
}
CALL = ("bash", {"command": "echo ran >> ledger", "description": "Write a line"})


@dataclass(frozen=True)
class RealAgent:
    config: dict
    """Its entry under `agents`."""
    folder: Path

    @property
    def tool_runs(self):
        ledger = self.folder / "ledger"
        return ledger.read_text().count("ran") if ledger.exists() else 0


@pytest.fixture
async def agent(request, tmp_path, model):
    """Takes `opencode`, or a name in `SERVERS`, as an indirect parameter."""
    if not (ROOT / "installed").exists():
        _give_up("the agents are not installed: run .ci/agents")
    (folder := tmp_path / "agent").mkdir()
    started = (
        _opencode(folder, model) if request.param == "opencode" else _server(folder, model, *SERVERS[request.param])
    )
    async with started as config:
        yield RealAgent(config, folder)


def _give_up(reason):
    (pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip)(reason)


@asynccontextmanager
async def _opencode(folder, model):
    """It would fetch packages and lists of models if it could, so it gets a network of its own."""
    if subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        _give_up("opencode is run under `unshare --net`, which needs root")
    provider = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}}
    settings = {
        "model": "local/m",
        "enabled_providers": ["local"],
        "permission": {"*": "ask"},
        "agent": {"title": {"disable": True}},
        "provider": {"local": provider | {"options": {"baseURL": "http://127.0.0.1:8901/v1", "apiKey": "x"}}},
    }
    (home := folder.with_name("agent-home")).mkdir()
    env = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "HOME": str(home)}
    # A socket's path must be short, which a test's own folder is not.
    with tempfile.TemporaryDirectory() as short:
        await model.listen_at(path := f"{short}/model")
        opencode = str(ROOT / "opencode/node_modules/.bin/opencode")
        yield {
            "type": "acp",
            "command": "unshare",
            "args": ["--net", sys.executable, str(PROGRAMS / "offline.py"), "8901", path, opencode, "acp"],
            "cwd": str(folder),
            "env": env | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)},
        }


@asynccontextmanager
async def _server(folder, model, protocol, environment, program, *options):
    if not (ROOT / environment / "bin/python").exists():
        _give_up("the agents are not installed: run .ci/agents and .ci/langgraph")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, handle = f"http://127.0.0.1:{listener.getsockname()[1]}/", listener.fileno()
        command = (ROOT / environment / "bin/python", PROGRAMS / program, str(handle), model.url, *options)
        process = await asyncio.create_subprocess_exec(*command, cwd=folder, env={}, pass_fds=[handle])
    try:
        # The socket is listening already, so this returns when the server has started.
        async with aiohttp.ClientSession() as session, session.get(url):
            pass
        yield {"type": protocol, "url": url}
    finally:
        process.kill()
        await process.wait()

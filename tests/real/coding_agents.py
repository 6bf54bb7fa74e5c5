"""Real Claude Code, Codex and Gemini CLI, installed by `.ci/agents`. Each has a network of its own with one model."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager

from tests.fakes.vendor_model import VendorModel
from tests.real.agents import PROGRAMS, ROOT, _give_up

INSTALLED = ROOT.with_name("coding-agents")
PORT = 8901
URL = f"http://127.0.0.1:{PORT}"
KEY = "not-a-real-key"
CODEX_SETTINGS = f"""
model = "gpt-5.5"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.local]
name = "local"
base_url = "{URL}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
AGENTS = {
    "claude": (
        ["claude-agent-acp"],
        {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": URL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        {},
    ),
    "codex": (["codex-acp"], {"OPENAI_API_KEY": KEY}, {".codex/config.toml": CODEX_SETTINGS}),
    "gemini": (
        ["gemini", "--acp", "-m", "gemini-2.5-flash"],
        {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
    ),
}
"""Each one's command, its environment, and the files in its home. None of them says anything about permissions."""


def writing(name, path, line):
    """The call with which that agent's model makes a file of one line."""
    if name == "codex":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        return "exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF\n"}
    return "Write" if name == "claude" else "write_file", {"file_path": str(path), "content": f"{line}\n"}


def running(name, command):
    """The call with which Claude Code's or Codex's model runs a command that needs approval."""
    if name == "codex":
        return "exec_command", {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "To write"}
    return "Bash", {"command": command}


@asynccontextmanager
async def coding_agent(name, folder):
    """Gives its entry under `agents`, and its model. It works in `folder / "work"`."""
    if not (INSTALLED / "installed").exists():
        _give_up("the agents are not installed: run .ci/agents")
    if subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        _give_up("the agents are run under `unshare --net`, which needs root")
    command, env, files = AGENTS[name]
    home, work = folder / "agent-home", folder / "work"
    home.mkdir()
    work.mkdir()
    for path, text in files.items():
        (home / path).parent.mkdir()
        (home / path).write_text(text)
    programs = f"{INSTALLED}/node/bin:{INSTALLED}/node_modules/.bin:{os.environ['PATH']}"
    # A socket's path must be short, which a test's own folder is not.
    with tempfile.TemporaryDirectory() as short:
        async with VendorModel() as model:
            await model.listen_at(socket := f"{short}/model")
            args = ["--net", sys.executable, str(PROGRAMS / "offline.py"), str(PORT), socket, "/usr/bin/env", *command]
            env = env | {"HOME": str(home), "PATH": programs}
            yield {"type": "acp", "command": "unshare", "args": args, "cwd": str(work), "env": env}, model

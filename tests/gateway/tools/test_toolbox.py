import asyncio
import json
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
from aiohttp import web
from structlog.testing import capture_logs

from config.schema.tools import BUILT_IN_TOOLS, TOOL_NAME, ToolSettings
from gateway.tools.errors import ToolSetupError
from gateway.tools.mcp import server as supervision
from gateway.tools.toolbox import Toolbox
from tests.daemon import until
from tests.fakes import mcp_server
from tests.fakes.server import LoopbackServer
from tests.gateway.tools.calling import call, names, started

SILENT = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
# A server from before `server/discover`, which is what most deployed ones are.
OLD_SERVER = """
import json, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
names = ["first", "second"]
for request in map(json.loads, sys.stdin):
    method, page = request["method"], int((request.get("params") or {}).get("cursor") or 0)
    if method == "initialize":
        info = {"name": "old", "version": "1"}
        send(id=request["id"], result={"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": info})
    elif method == "tools/list":
        more = {"nextCursor": str(page + 1)} if page + 1 < len(names) else {}
        send(id=request["id"], result={"tools": [{"name": names[page], "inputSchema": {"type": "object"}}], **more})
    elif method == "tools/call":
        names.append("third")
        send(method="notifications/tools/list_changed")
        send(id=request["id"], result={"content": [], "structuredContent": {"grown": True}})
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "unknown method"})
"""
OLD = {"command": sys.executable, "args": ["-c", OLD_SERVER]}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(supervision, "MAX_WAIT_S", 90)


@asynccontextmanager
async def http_server(port=0):
    process = await asyncio.create_subprocess_exec(
        sys.executable, mcp_server.__file__, "--http", str(port), stdout=asyncio.subprocess.PIPE
    )
    try:
        yield (await process.stdout.readline()).decode().strip()
    finally:
        process.kill()
        await process.wait()


def children():
    return {child.pid for child in psutil.Process().children()}


async def test_an_agent_has_only_the_tools_that_it_lists():
    async with started() as toolbox:
        assert await names(toolbox) == []
        assert await names(toolbox, "*") == list(BUILT_IN_TOOLS)
        assert await names(toolbox, "fetch_url", "f*", "missing") == ["fetch_url"]
        assert await toolbox.select(["*"]) is await toolbox.select(["*"])


async def test_a_server_named_like_built_in_tools_keeps_its_prefix_to_itself():
    async with started(mcp={"memory": mcp_server.config(), "fetch": mcp_server.config()}) as toolbox:
        wanted = ("memory_save", "memory_forget", "memory_add", "fetch_url", "schedule_list")
        assert sorted(await names(toolbox, *wanted)) == ["fetch_url", "memory_add", "schedule_list"]


async def test_functions_come_from_modules_and_files(tmp_path):
    (tmp_path / "tool_neighbour.py").write_text("STEP = 2")
    (tmp_path / "config.py").write_text(
        "from __future__ import annotations\nfrom tool_neighbour import STEP\nseen = []\n"
        "def put(n: int): seen.append(n * STEP)\nasync def get(): return seen"
    )
    python = {"put": f"{tmp_path}/config.py:put", "get": f"{tmp_path}/config.py:get", "dedent": "textwrap:dedent"}
    async with started(python=python) as toolbox:
        await call(toolbox, "put", n=4)
        assert (await call(toolbox, "get")).text == "[8]"
        assert (await call(toolbox, "dedent", text="  a")).text == "a"


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "no_such_module:f", "No module named"),
        ("", "{}/missing.py:f", "FileNotFoundError"),
        ("", "{}/t.py:f", "has no function 'f'"),
        ("def f(:", "{}/t.py:f", "SyntaxError"),
        ("raise SystemExit(1)", "{}/t.py:f", "SystemExit"),
        ("import socket\ndef f(s: socket.socket): ...", "{}/t.py:f", "cannot make a tool"),
    ],
)
async def test_a_bad_function_is_explained_and_changes_nothing(tmp_path, source, target, cause):
    (tmp_path / "t.py").write_text(source)
    async with started(python={"dedent": "textwrap:dedent"}) as toolbox:
        with pytest.raises(ToolSetupError, match=rf"tools\.python\.mine: .*{cause}"):
            await toolbox.reconfigure(ToolSettings(python={"mine": target.format(tmp_path)}))
        assert await names(toolbox, "dedent", "mine") == ["dedent"]


async def test_a_stdio_server(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_SECRET", "private")
    for variable in ("https_proxy", "HTTP_PROXY", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(variable, "inherited")
    record, updates = tmp_path / "record", []
    with capture_logs() as logs:
        async with started(mcp={"fake": mcp_server.config(record, OWN="mine", HTTPS_PROXY="own")}) as toolbox:
            assert {tool.policy for tool in await toolbox.select(["fake_*"])} == {"ask"}
            assert (await call(toolbox, "fake_add", a=1, b=2)).text == "3"
            failure = await call(toolbox, "fake_fail")
            assert failure.is_error and "out of paper" in failure.text
            about = json.loads((await call(toolbox, "fake_about")).text)
            assert about["env"]["OWN"] == "mine" and "GATEWAY_SECRET" not in about["env"]
            assert about["env"]["HTTP_PROXY"] == about["env"]["NODE_EXTRA_CA_CERTS"] == "inherited"
            assert about["env"]["HTTPS_PROXY"] == "own" and "https_proxy" not in about["env"]
            await call(toolbox, "fake_slow", updates.append, steps=2)
            assert updates == ["step 1", "step 2"]

            slow = asyncio.create_task(call(toolbox, "fake_slow", updates.append, step_s=600))
            await until(lambda: len(updates) == 3)
            slow.cancel()
            await until(lambda: record.exists() and record.read_text() == "cancelled\n")
    assert "fake MCP server starting" in [line.get("line") for line in logs]
    assert not psutil.pid_exists(about["pid"])


async def test_a_server_that_dies_is_restarted_and_no_call_is_repeated(tmp_path):
    record = tmp_path / "record"
    async with started(mcp={"fake": mcp_server.config(record)}) as toolbox:
        result = await call(toolbox, "fake_crash", note="once")
        assert result.is_error and "may or may not" in result.text
        pid = json.loads((await call(toolbox, "fake_about")).text)["pid"]
        before = children()
        psutil.Process(pid).kill()
        await until(lambda: children() - before)
        assert (await call(toolbox, "fake_record", note="after")).text == "recorded after"
    assert record.read_text() == "once\nafter\n"


async def test_an_http_server_gets_its_headers_and_may_come_back():
    updates = []
    async with started() as toolbox:
        async with http_server() as url:
            await toolbox.reconfigure(ToolSettings(mcp={"web": {"url": url, "headers": {"X-Key": "mine"}}}))
            assert json.loads((await call(toolbox, "web_about")).text)["headers"]["x-key"] == "mine"
            await call(toolbox, "web_slow", updates.append, steps=2)
            assert updates == ["step 1", "step 2"]
        assert (await call(toolbox, "web_add", a=1, b=1)).is_error
        async with http_server(url.rpartition(":")[2].removesuffix("/mcp")):
            assert (await call(toolbox, "web_add", a=1, b=1)).text == "2"


async def test_an_older_server_with_a_paged_and_changing_list():
    async with started(mcp={"old": OLD}) as toolbox:
        assert await names(toolbox, "old_*") == ["old_first", "old_second"]
        assert (await toolbox.select(["old_*"]))[0].spec.parameters == {"type": "object", "properties": {}}
        assert json.loads((await call(toolbox, "old_first")).text) == {"grown": True}
        async with asyncio.timeout(60):
            while "old_third" not in await names(toolbox, "old_*"):
                await asyncio.sleep(0.01)


async def test_dead_and_silent_servers_do_not_stop_replies(tmp_path, monkeypatch):
    before = children()
    async with started(mcp={"dead": {"command": str(tmp_path / "missing")}, "silent": SILENT}) as toolbox:
        async with asyncio.timeout(50):
            assert await names(toolbox, "current_time", "dead_*") == ["current_time"]
    monkeypatch.setattr(supervision, "MAX_WAIT_S", 0.05)
    async with started(mcp={"silent": SILENT}) as toolbox, asyncio.timeout(50):
        assert await names(toolbox, "*") == list(BUILT_IN_TOOLS)
    assert children() == before


@pytest.mark.parametrize("ticks", range(3))
async def test_closing_as_a_server_restarts(ticks, monkeypatch, tmp_path):
    monkeypatch.setattr(supervision, "FIRST_PAUSE_S", 0)
    before = children()
    (starts := tmp_path / "starts").touch()
    brief = {"command": "sh", "args": ["-c", 'echo >> "$0"', str(starts)]}
    async with asyncio.timeout(50), started(mcp={"brief": brief}):
        await until(lambda: starts.stat().st_size > 1)
        for _ in range(ticks):
            await asyncio.sleep(0)
    # A process that is cancelled as it starts is killed at once, but asyncio collects it a moment later.
    await until(lambda: children() == before)


async def test_only_servers_whose_settings_changed_are_restarted():
    before = children()
    async with started(mcp={"same": OLD, "changed": OLD, "removed": OLD}) as toolbox:
        await toolbox.select(["*"])
        first = children() - before
        await toolbox.reconfigure(ToolSettings(mcp={"same": OLD, "changed": OLD | {"env": {"A": "b"}}}))
        assert await names(toolbox, "*_first") == ["same_first", "changed_first"]
        second = children() - before
    assert (len(first), len(second), len(first & second)) == (3, 2, 1)


async def test_diagnose_tries_every_source_and_leaves_nothing_running(tmp_path):
    before = children()
    settings = ToolSettings(
        python={"good": "textwrap:dedent", "bad": "textwrap:missing"},
        mcp={"old": OLD, "dead": {"command": str(tmp_path / "missing")}},
    )
    findings = await Toolbox(settings).diagnose()
    assert [finding.level for finding in findings] == ["ok", "error", "ok", "error"]
    assert "old_first" in findings[2].message and "No such file" in findings[3].message
    assert children() == before


async def test_a_refused_key_is_diagnosed_without_showing_it():
    class Locked(LoopbackServer):
        def routes(self):
            return [web.post("/mcp", self.refuse)]

        async def refuse(self, request):
            return web.Response(status=401)

    async with Locked() as server:
        [finding] = await Toolbox(ToolSettings(mcp={"web": {"url": f"{server.url}/mcp?key=private"}})).diagnose()
    assert "HTTP 401" in finding.message and "private" not in finding.message


def test_names_are_valid_and_distinct():
    given = ["get_file", "get.file", "get/file", "läs", "x" * 80, "x" * 81]
    made = supervision.tool_names("1 st", given)
    assert made["get_file"] == "_1_st_get_file"
    assert len(set(made.values())) == len(given) and all(map(TOOL_NAME.fullmatch, made.values()))

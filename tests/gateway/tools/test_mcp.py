import json
from base64 import b64decode, b64encode

import pytest
from aiohttp import web

from draftwire import Agent, File, create_provider
from providers.messages import images_in
from tests.fakes import mcp_server
from tests.fakes.mcp_server import DOT, serving
from tests.fakes.server import LoopbackServer
from tests.gateway.tools.calling import call, in_chat, names, started

IMAGE = {"type": "image", "data": b64encode(DOT).decode(), "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "c291bmQ=", "mimeType": "audio/mpeg"}


def text(content):
    return {"type": "text", "text": content}


def resource(uri, **fields):
    return {"type": "resource", "resource": {"uri": uri, **fields}}


@pytest.fixture
async def url():
    async with serving(lambda address: mcp_server.build().streamable_http_app()) as address:
        yield f"{address}/mcp"


class SessionServer(LoopbackServer):
    """A server of the 2025 protocol, written by hand because the SDK will not list malformed tools."""

    def __init__(self, tools, unknown_session=404):
        super().__init__()
        self.tools, self.unknown_session = tools, unknown_session
        self.session, self.calls, self.call_status = "first", [], 200

    def routes(self):
        return [web.post("/mcp", self.post)]

    async def post(self, request):
        message = await request.json()
        if message["method"] == "initialize":
            result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            result["instructions"] = "Search before you create."
        elif request.headers.get("mcp-session-id") != self.session:
            error = {"code": -32000, "message": "No valid session ID provided"}
            return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=self.unknown_session)
        elif "id" not in message:
            return web.Response(status=202)
        elif message["method"] == "tools/list":
            result = {"tools": self.tools}
        else:
            self.calls.append(message["params"]["name"])
            if self.call_status != 200:
                return web.Response(status=self.call_status)
            result = {"content": [text("ran")]}
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(answer, headers={"mcp-session-id": self.session})


async def test_images_audio_and_resources_for_the_user_become_files(url, tmp_path):
    (linked := tmp_path / "linked.txt").write_text("never read")
    for_user = {"annotations": {"audience": ["user"]}}
    content = [
        IMAGE,
        AUDIO,
        resource("file:///srv/Q3%20report.pdf?v=2", blob="cGRm") | for_user,
        resource("db://tables/orders", text="a,b", mimeType="text/csv") | for_user,
        resource("file:///srv/settings.py", text="PASSWORD = 1"),
        resource("file:///srv/keys.bin", blob="cGRm"),
        {"type": "resource_link", "name": "more", "uri": linked.as_uri()},
        IMAGE | {"annotations": {"audience": ["assistant"]}},
        IMAGE | {"data": "é"},
    ]
    async with started(mcp={"s": {"url": url}, "quiet": {"url": url, "send_files": False}}) as toolbox:
        with in_chat() as files:
            result = await call(toolbox, "s_respond", result={"content": content})
        assert files == [
            File("image.png", DOT, "image/png"),
            File("audio.mp3", b"sound", "audio/mpeg"),
            File("Q3 report.pdf", b"pdf", "application/pdf"),
            File("orders.csv", b"a,b", "text/csv"),
        ]
        assert [b64decode(image.data) for image in images_in(result)] == [DOT, DOT]
        assert "PASSWORD = 1" in result.text
        assert "a,b" in result.text and "not valid base64" in result.text and "never read" not in result.text

        with in_chat() as files:
            result = await call(toolbox, "quiet_respond", result={"content": content})
        assert not files and len(images_in(result)) == 2 and "a,b" in result.text


async def test_structured_content_reaches_the_model_once(url):
    async with started(mcp={"s": {"url": url}}) as toolbox:
        for texts, structured, expected in [
            (["Found 2 issues."], {"ids": [1, 2]}, 'Found 2 issues.\n\n{"ids": [1, 2]}'),
            (['{"ids":[1,2]}'], {"ids": [1, 2]}, '{"ids":[1,2]}'),
            (["a", "b"], {"result": ["a", "b"]}, "a\n\nb"),
            ([], {"result": []}, '{"result": []}'),
        ]:
            result = {"content": [text(each) for each in texts], "structuredContent": structured}
            assert (await call(toolbox, "s_respond", result=result)).text == expected


async def test_only_a_server_that_opted_in_learns_who_is_asking(url):
    async with started(mcp={"told": {"url": url, "send_context": True}, "other": {"url": url}}) as toolbox:
        with in_chat(user_id="U1", chat="C1", private=True):
            told = json.loads((await call(toolbox, "told_asker")).text)
            assert (await call(toolbox, "other_asker")).text == "null"
    assert (told["user_id"], told["chat"], told["private"], told["timezone"]) == ("U1", "C1", True, "UTC")


async def test_a_legacy_sse_server_with_progress_and_a_large_file():
    updates = []
    async with serving(lambda address: mcp_server.build().sse_app()) as address:
        async with started(mcp={"s": {"url": f"{address}/sse", "headers": {"X-Key": "mine"}}}) as toolbox:
            assert json.loads((await call(toolbox, "s_about")).text)["headers"]["x-key"] == "mine"
            await call(toolbox, "s_slow", updates.append, steps=2, step_s=0)
            with in_chat() as files:
                await call(toolbox, "s_export", size=2_000_000)
        async with started(mcp={"s": {"url": f"{address}/wrong"}}) as toolbox:
            [finding] = await toolbox.diagnose()
    assert updates == ["step 1", "step 2"]
    assert [(file.name, len(file.content)) for file in files] == [("all.bin", 2_000_000)]
    assert "HTTP 404" in finding.message and "Check its url" in finding.message


async def test_malformed_tools_cost_no_other_tool_and_the_instructions_reach_the_model(model):
    choice = {"oneOf": [{"properties": {key: {"pattern": r"^\p{L}+$"}}, "required": [key]} for key in "ab"]}
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "bare", "description": None, "outputSchema": []},
        {"name": "choice", "inputSchema": choice},
        {"name": "task", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}},
        {"description": "It has no name."},
    ]
    async with SessionServer(tools) as server, started(mcp={"s": {"url": f"{server.url}/mcp"}}) as toolbox:
        assert await names(toolbox, "s_*") == ["s_empty", "s_bare", "s_choice"]
        assert (await call(toolbox, "s_choice", a="é")).text == "ran"
        assert (await call(toolbox, "s_choice", a="é", b="é")).is_error
        async with create_provider(model.config()) as provider:
            await Agent(provider, tools=await toolbox.select(["s_*"]), system_prompt="Be brief.").prompt("hello")
    [request] = model.requests
    assert [set(tool["function"]["parameters"]) for tool in request["tools"]] == [{"type", "properties"}] * 3
    assert request["messages"][0]["content"] == "Be brief.\n\nAbout the tools named s_*:\nSearch before you create."


@pytest.mark.parametrize("status", [400, 404])
async def test_a_call_that_met_a_forgotten_session_is_sent_again_and_no_other_is(status):
    async with (
        SessionServer([{"name": "pay", "inputSchema": {"type": "object"}}], status) as server,
        started(mcp={"s": {"url": f"{server.url}/mcp"}}) as toolbox,
    ):
        await names(toolbox, "s_*")
        server.session = "after a restart"
        assert (await call(toolbox, "s_pay")).text == "ran"
        server.call_status = 502
        assert "may or may not" in (await call(toolbox, "s_pay")).text
    assert server.calls == ["pay", "pay"]

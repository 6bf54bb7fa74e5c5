"""A large result waits for its share of the memory, and a small one does not."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from draftwire import Gate, ToolCall
from gateway.byte_budget import MB, MemoryBudget
from gateway.tools.tool import Tool
from tests.daemon import until
from tests.fakes import mcp_server
from tests.gateway.tools.calling import in_chat, started


def export(size: int) -> str:
    """Exports."""
    return "x" * size


@pytest.fixture(params=["function", "stdio", "http"])
async def tool(request):
    async with AsyncExitStack() as stack:
        if request.param == "function":
            yield Tool.from_function(export)
            return
        server = mcp_server.config()
        if request.param == "http":
            app = mcp_server.serving(lambda address: mcp_server.build().streamable_http_app())
            server = {"url": f"{await stack.enter_async_context(app)}/mcp"}
        toolbox = await stack.enter_async_context(started(mcp={"s": server}))
        yield (await toolbox.select(["s_export"]))[0]


async def test_a_large_result_waits_for_memory_and_gives_it_back(tool):
    memory = MemoryBudget()

    def run(size):
        gate = Gate({"*": "allow"}, asker="ann", memory=memory)
        return asyncio.create_task(gate.run(ToolCall("1", tool.name, {"size": size}), tool, lambda update: None))

    with in_chat():
        async with memory.files.hold(memory.files.largest, "bob"):
            assert not (await run(100)).is_error
            large = run(2 * MB)
            await until(lambda: memory.files._waiting)
            assert not (await run(100)).is_error
            assert not large.done()
        assert not (await large).is_error
        async with memory.files.hold(memory.files.largest, "bob"):
            given_up = run(2 * MB)
            await until(lambda: memory.files._waiting)
            given_up.cancel()
        assert not (await run(2 * MB)).is_error
    await until(lambda: not memory.files._total and not memory.files._waiting)


async def test_a_large_parse_waits_for_the_workers_and_leaves_them_free_to_read_its_document(monkeypatch):
    monkeypatch.setattr("gateway.byte_budget.LARGE_PARSE_BYTES", MB)
    memory = MemoryBudget()

    async def read(file):
        async with memory.workers.hold(memory.workers.largest, "ann"):
            return ["It was read."]

    gate = Gate({"*": "allow"}, asker="ann", memory=memory, read_document=read)
    async with started(mcp={"s": mcp_server.config()}) as toolbox:
        [tool] = await toolbox.select(["s_export"])
        async with memory.workers.hold(memory.workers.largest, "bob"):
            running = asyncio.create_task(gate.run(ToolCall("1", tool.name, {"size": MB}), tool, lambda update: None))
            await until(lambda: memory.workers._waiting)
        assert "It was read." in (await running).text

"""A real MCP server on the official SDK.

As a script it speaks stdio. With `--http PORT` it serves streamable HTTP on loopback and prints its URL;
port 0 takes a free one.
"""

import sys

if __name__ == "__main__":
    del sys.path[0]  # The fakes beside this file have the names of real modules, such as `platform`.

import asyncio
import json
import os
import socket
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager
from pathlib import Path

DOT = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC")
"""A PNG image of one red pixel."""


def config(record_file=None, **env):
    """An entry for `tools.mcp`."""
    env |= {"RECORD_FILE": str(record_file)} if record_file else {}
    return {"command": sys.executable, "args": [__file__], "env": env}


def append(note):
    with Path(os.environ["RECORD_FILE"]).open("a") as file:
        file.write(f"{note}\n")


def build(**options):
    from mcp import types
    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("fake", log_level="WARNING", **options)

    @server.tool()
    def record(note: str) -> str:
        """Write a note down."""
        append(note)
        return f"recorded {note}"

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    async def slow(ctx: Context, steps: int = 3, step_s: float = 0.05) -> str:
        """Take a while, and report progress. A cancellation is recorded."""
        try:
            for step in range(1, steps + 1):
                await ctx.report_progress(step, steps, f"step {step}")
                await asyncio.sleep(step_s)
        except asyncio.CancelledError:
            if "RECORD_FILE" in os.environ:
                append("cancelled")
            raise
        return "finished"

    @server.tool()
    def fail() -> str:
        """Report an error."""
        raise ToolError("out of paper")

    @server.tool()
    def crash(note: str) -> str:
        """Write a note down, and exit before answering."""
        append(note)
        os._exit(1)

    @server.tool()
    def about(ctx: Context) -> str:
        """The process's id and environment, and the request's headers."""
        headers = getattr(ctx.request_context.request, "headers", {})
        return json.dumps({"pid": os.getpid(), "env": dict(os.environ), "headers": dict(headers)})

    @server.tool(name="draw.picture")
    def draw():
        """Give text and an image."""
        return ["a dot", Image(data=DOT, format="png")]

    @server.tool()
    def respond(result: dict) -> types.CallToolResult:
        """Give exactly this result."""
        return types.CallToolResult.model_validate(result)

    @server.tool()
    def export(size: int):
        """Give a resource of so many bytes."""
        resource = types.BlobResourceContents(uri="exports://all.bin", blob=b64encode(bytes(size)).decode())
        return types.EmbeddedResource(resource=resource, annotations=types.Annotations(audience=["user"]))

    @server.tool()
    def asker(ctx: Context) -> str:
        """What the client said about who is asking."""
        return json.dumps((ctx.request_context.meta or {}).get("draftwire/context"))

    return server


@asynccontextmanager
async def serving(make_app):
    """Serves the ASGI app `make_app(address)` on loopback in this process, and yields the address."""
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(make_app(address), log_config=None, timeout_graceful_shutdown=1))
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield address
    finally:
        server.should_exit = True
        await task


if __name__ == "__main__":
    print("fake MCP server starting", file=sys.stderr, flush=True)
    if "--http" in sys.argv:
        import uvicorn

        app = build().streamable_http_app()
        listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])))
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
    else:
        build().run()

"""What a server returns reaches the model once, and a document in it is read."""

from base64 import b64encode
from io import BytesIO

import pytest
from mcp import types
from reportlab.pdfgen.canvas import Canvas

from gateway.tools.mcp.results import output_of
from tests.fakes import mcp_server
from tests.fakes.model import Answer
from tests.gateway.desk import open_desk  # noqa: F401

LONG = "A line of the file.\n" * 20


@pytest.mark.parametrize(
    ("text", "structured", "more"),
    [
        (LONG, {"content": LONG}, []),
        (LONG, {"content": [{"type": "text", "text": LONG}]}, []),
        (LONG, {"body": LONG, "lines": 20}, ['{"body": "[as above]", "lines": 20}']),
        ("21", {"celsius": 21}, ['{"celsius": 21}']),
    ],
)
def test_structured_content_adds_only_what_the_text_lacks(text, structured, more):
    result = types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured)
    assert output_of(result, send_files=True, redact=str) == [text, *more]


async def test_a_document_in_a_result_is_read_and_stays_out_of_the_chat(open_desk, model):  # noqa: F811
    canvas = Canvas(pdf := BytesIO())
    canvas.drawString(72, 700, "The rent is 950 euros.")
    canvas.save()

    def read() -> types.CallToolResult:
        """Read the lease."""
        blob = {"uri": "file:///lease.pdf", "mimeType": "application/pdf", "blob": b64encode(pdf.getvalue()).decode()}
        block = {"type": "resource", "resource": blob}
        return types.CallToolResult(content=[block], structured_content={"content": [block]})

    server = mcp_server.build()
    server.tool()(read)
    async with mcp_server.serving(lambda address: server.streamable_http_app()) as address:
        agents = {"default": {"tools": ["s_read"], "tool_policy": {"*": "allow"}}}
        desk = await open_desk(tools={"mcp": {"s": {"url": f"{address}/mcp"}}}, agents=agents)
        model.script = [Answer(calls=[("s_read", {})]), Answer(["950."])]
        await desk.ask("What is the rent?")
        await desk.services.toolbox.close()
    assert model.requests[-1]["messages"][-1]["content"] == "[The file lease.pdf:]\n[Page 1]\nThe rent is 950 euros."
    assert [text.strip() for text in desk.shown()] == ["950."]

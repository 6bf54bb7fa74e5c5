import json

from tests.conftest import only
from tests.fakes import mcp_server
from tests.fakes.model import Answer
from tests.outcomes import replied

TOOLS = """
from draftwire import File, ToolContext

def badge(context: ToolContext):
    return File("badge.txt", f"{context.platform} {context.user_id} {context.timezone}")
"""


@only("telegram")
async def test_each_kind_of_tool_sends_a_file_and_knows_who_is_asking(platform, launch, model, tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)
    calls = [("send_file", {"name": "../a.csv", "content": "a,b"}), ("badge", {}), ("s_asker", {})]
    model.script = [Answer([], [*calls, ("s_draw_picture", {})]), Answer(["Done."])]
    async with mcp_server.serving(lambda address: mcp_server.build().streamable_http_app()) as address:
        server = {"url": f"{address}/mcp", "send_context": True}
        tools = {"python": {"badge": f"{tmp_path}/mine.py:badge"}, "mcp": {"s": server}}
        agents = {"default": {"tools": ["*"], "tool_policy": {"*": "allow"}}}
        daemon = await launch(platform, warm=True, tools=tools, agents=agents, timezone="Asia/Tokyo")
        await platform.say("hello")
        await replied(daemon)
        await daemon.kill()

    sent = model.requests[-1]["messages"]
    asker = json.loads([message for message in sent if message["role"] == "tool"][2]["content"])
    assert asker["user_id"] == platform.user_id(1)
    assert {shown.file[0]: shown.file[2] for shown in platform.messages() if shown.file} == {
        "a.csv": b"a,b",
        "badge.txt": f"telegram {asker['user_id']} Asia/Tokyo".encode(),
        "image.png": mcp_server.DOT,
    }
    assert "data:image/png;base64," in json.dumps(sent)

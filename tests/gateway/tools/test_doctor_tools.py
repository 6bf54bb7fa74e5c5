import sys

from config.schema.root import Settings
from gateway.app.doctor import examine
from tests.fakes import mcp_server
from tests.fakes.model import Answer
from tests.gateway.tools.calling import started


def settings_with(tmp_path, model, servers, **agents):
    return Settings(
        providers={"main": model.config()},
        agents={name: {"provider": "main", "tools": tools} for name, tools in agents.items()},
        tools={"mcp": servers, "python": {"dedent": "textwrap:dedent", "broken": "textwrap:missing"}},
        storage={"url": f"sqlite:///{tmp_path}/store.db"},
    )


def tools_sent(model):
    return [[tool["function"]["name"] for tool in request["tools"]] for request in model.requests]


async def test_each_agents_real_tools_are_sent_and_a_refusal_names_the_agent(tmp_path, model):
    model.script = [Answer(["ok"]), Answer(status=400, error="This model takes only one tool")]
    async with mcp_server.serving(lambda address: mcp_server.build().streamable_http_app()) as address:
        servers = {"s": {"url": f"{address}/mcp"}}
        report = await examine(settings_with(tmp_path, model, servers, one=["dedent"], two=["send_file", "s_add"]))
    assert tools_sent(model) == [["dedent"], ["send_file", "s_add"]]
    [(level, message)] = report["provider main"]
    assert level == "error" and "2 tools of the agent two" in message and "only one tool" in message
    assert not (tmp_path / "store.db").exists()


async def test_a_silent_tool_server_does_not_keep_the_provider_from_being_asked(tmp_path, model):
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    report = await examine(settings_with(tmp_path, model, {"s": silent}, one=["dedent", "s_*"]), timeout_s=4)
    assert tools_sent(model) == [["dedent"]]
    assert [level for level, _ in report["provider main"]] == ["ok"]
    assert [level for level, _ in report["tools"]] == ["ok", "error", "error"]


async def test_a_mistyped_deny_rule_is_an_error_and_closes_the_servers_tools(tmp_path):
    async with mcp_server.serving(lambda address: mcp_server.build().streamable_http_app()) as address:
        servers = {"s": {"url": f"{address}/mcp"}}
        agent = {"provider": "tour", "tools": ["s_*"], "tool_policy": {"s_*": "allow", "s_ad": "deny"}}
        storage = {"url": f"sqlite:///{tmp_path}/store.db"}
        report = await examine(Settings(agents={"one": agent}, tools={"mcp": servers}, storage=storage))
        async with started(mcp=servers) as toolbox:
            mistyped = await toolbox.select(["s_*", "current_time"], ("s_ad",))
            correct = await toolbox.select(["s_*"], ("s_add",))
    level, message = report["tools"][-1]
    assert level == "error" and "agents.one.tool_policy" in message and "did you mean `s_add`?" in message
    assert [tool.name for tool in mistyped] == ["current_time"]
    assert "s_fail" in [tool.name for tool in correct]

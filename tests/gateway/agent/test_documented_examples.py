import ast
import re
from pathlib import Path

from draftwire import Agent, File, Gate, Tool, ToolCall
from tests.fakes.model import Answer
from tests.gateway.tools.calling import in_chat

DOCS = Path(__file__).parents[3] / "docs"


async def run_examples(page, **fixed):
    """Runs a page's examples in order. The names in `fixed` keep the values given here."""
    scope = dict(fixed)
    for source in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        source = re.sub(rf"^({'|'.join(fixed)}) = .*", "", source, flags=re.MULTILINE)
        if running := eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope):
            await running
    return scope


async def test_the_python_api_page(model):
    adding = [Answer([], [("add", {"a": 2, "b": 3})]), Answer(["5"])]
    model.script = [Answer(["hi"]), *adding, *adding, Answer([], [("badge", {})]), Answer(["Here."])]
    page = await run_examples("reference/python-api.md", settings=model.config())
    assert [model.requests[index]["messages"][-1]["content"] for index in (2, 4)] == ["5", "5"]
    assert page["files"] == [File("badge.txt", "Hello, I am Ann")]
    assert (await Agent(page["Echo"]()).prompt("hello")).text == "hello"
    assert (await Agent(page["Counter"]()).prompt("count")).text == "0 1 2 "


async def test_the_tools_page():
    page = await run_examples("guides/tools.md")

    async def call(name, **arguments):
        return (await Gate().run(ToolCall("1", name, arguments), Tool.from_function(page[name]), print)).text

    with in_chat(platform="slack", user_id="U024BE7LH", private=True) as files:
        assert '"temperature":21' in await call("weather", city="Oslo")
        assert await call("my_holidays") == "12"
        assert "2 orders" in await call("sales_report", month="05")
    assert [file.name for file in files] == ["sales-05.csv"]

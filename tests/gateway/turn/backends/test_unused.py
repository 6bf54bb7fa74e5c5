import json

from tests.conftest import only
from tests.fakes.model import Answer

LIST_MODULES = '''
import json, pathlib, sys

def modules() -> str:
    """Lists what the gateway has imported."""
    pathlib.Path("modules.json").write_text(json.dumps(list(sys.modules)))
    return "listed"
'''


@only("telegram")
async def test_a_gateway_with_no_outside_agent_imports_none_of_their_sdks(begin, model, tmp_path):
    (tmp_path / "listing.py").write_text(LIST_MODULES)
    tools = {"python": {"modules": f"{tmp_path / 'listing.py'}:modules"}}
    chat = await begin(warm=False, tools=tools, agents={"default": {"tools": ["modules"]}})
    model.script = [Answer(calls=[("modules", {})])]
    await chat.ask()
    imported = set(json.loads((chat.daemon.home / "modules.json").read_text()))
    assert "gateway.backends.model" in imported
    assert imported.isdisjoint({"acp", "jsonpatch"})
    assert imported.isdisjoint(f"gateway.backends.outside.{each}.client" for each in ("acp", "ag_ui", "a2a"))
    # A warm daemon skips the interpreter's own shutdown, and this one does not.
    assert await chat.daemon.stop() == 0 and "Traceback" not in chat.daemon.log

"""Platforms from other packages, sound and broken."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from channels.errors import Misconfigured
from channels.registry import create_channel, installed_platforms
from config.loading.loader import load
from config.loading.summary import summarise
from config.mistakes import ConfigError
from config.schema.json_schema import json_schema
from tests.channels.plug_ins import SOUND, install
from tests.daemon import Daemon

ROOT = Path(__file__).parents[2]
SECRET = "north-by-northwest"
CHANNELS = {"web": {}, "pigeon": {"loft": SECRET, "allow_from": ["ada"]}}
VALIDATOR = """
    @__import__("pydantic").field_validator("loft")
    def _known(cls, loft): return {}[loft]
"""
BROKEN = {
    "missing library": ("import no_such_library", "No module named 'no_such_library'"),
    "syntax": ("def (", "SyntaxError"),
    "exit": ("raise SystemExit(3)", "SystemExit"),
    "no descriptor": ("", "has no attribute 'PLATFORM'"),
    "wrong descriptor": ("PLATFORM = 1", "does not name a Platform"),
    "wrong settings": (SOUND.replace("Platform(Settings", "Platform(dict"), "not a subclass of ChannelSettings"),
    "no literal": (SOUND.replace('Literal["pigeon"]', "str"), 'type: Literal["pigeon"]'),
    "another's name": (SOUND.replace('"pigeon"', '"web"'), 'type: Literal["pigeon"]'),
    "unusable key": (SOUND.replace("loft: str", "loft: Channel"), "Pydantic"),
    "validator": (SOUND.replace("# settings", VALIDATOR), "its settings raised KeyError in __init__.py, line"),
    "rule": (SOUND.replace("# settings", "def mistakes(self, earlier): 1 / 0"), "ZeroDivisionError"),
    "exit in a rule": (SOUND.replace("# settings", "def mistakes(self, earlier): raise SystemExit"), "SystemExit"),
    "unknown connection key": (SOUND.replace("# settings", 'connection_keys = ("lost",)'), "AttributeError"),
    "adapter's library": (SOUND.replace("lambda: Pigeon", 'lambda: __import__("no_such_sdk")'), "no_such_sdk"),
    "missing method": (SOUND.replace("def send", "def sent"), "abstract"),
    "constructor": (SOUND.replace("# adapter", "def __init__(self, n, s): {}[s.loft]"), "adapter raised KeyError"),
    "no dialect": (SOUND.replace("dialect =", "dialekt ="), "has no `dialect`"),
    "no edit": (SOUND.replace("MultiMessageChannel", "StreamModeChannel"), "has no `edit`"),
}


@pytest.fixture
def packages(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    installed_platforms.cache_clear()
    yield tmp_path
    installed_platforms.cache_clear()
    for name in ("pigeon_post", "other_post"):
        sys.modules.pop(name, None)


def loaded_with(home, channels=CHANNELS, **sections):
    return load(Daemon(home, {"channels": channels, **sections}).path, installed_platforms())


async def fault_of(loaded):
    channel = create_channel("pigeon", loaded.settings.channels["pigeon"])
    with pytest.raises(Misconfigured) as raised:
        await channel.open()
    await channel.close()
    return str(raised.value)


async def test_a_plug_in_brings_its_keys_and_its_adapter(packages):
    install(packages, SOUND)
    assert await create_channel("pigeon", loaded_with(packages).settings.channels["pigeon"]).open() == "one"
    with pytest.raises(ConfigError, match="did you mean `loft`"):
        loaded_with(packages, {"pigeon": {"lofts": "north"}})
    # Its settings class has the same name as the root's.
    schema = json_schema(installed_platforms())
    jsonschema.validate({"channels": CHANNELS}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"channels": {"pigeon": {"lofts": "north"}}}, schema)


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
async def test_a_broken_plug_in_fails_its_own_channel_and_says_why(packages, source, cause):
    install(packages, source)
    loaded = loaded_with(packages)
    fault = await fault_of(loaded)
    assert fault.startswith("the plug-in for `pigeon` (pigeon_post 1.0) is broken")
    assert cause in fault
    assert SECRET not in fault
    assert await create_channel("web", loaded.settings.channels["web"]).open() == ""
    assert any(line.startswith("channel pigeon") for line in summarise(loaded.settings))


def test_check_warns_only_where_the_broken_plug_in_is_used(packages):
    install(packages, "import no_such_library")
    assert [warning for warning in loaded_with(packages).warnings if "will not start" in warning]
    assert not [warning for warning in loaded_with(packages, {"web": {}}).warnings if "pigeon" in warning]
    jsonschema.validate({"channels": CHANNELS}, json_schema(installed_platforms()))


async def test_two_plug_ins_cannot_share_a_name(packages):
    install(packages, SOUND)
    install(packages, SOUND, package="other_post")
    assert "other_post 1.0 and pigeon_post 1.0" in await fault_of(loaded_with(packages))


def test_a_plug_in_cannot_take_a_built_in_name(packages):
    install(packages, SOUND.replace('"pigeon"', '"web"'), platform="web")
    assert installed_platforms()["web"].package == ""


def test_an_agent_that_runs_programs_is_not_opened_to_everyone_through_a_plug_in(packages):
    install(packages, SOUND)
    agents = {"default": {"type": "acp", "command": "agent", "cwd": "."}}
    with pytest.raises(ConfigError, match="allow_from"):
        loaded_with(packages, {"pigeon": {"loft": "north", "allow_from": ["*"]}}, agents=agents)


def test_the_library_does_not_load_the_protocol():
    code = "import sys, draftwire; print({'channels.base', 'channels.markup', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_example_imports_only_draftwire():
    imported = set()
    for path in ROOT.glob("examples/irc/draftwire_irc/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    assert imported - sys.stdlib_module_names == {"draftwire", "draftwire_irc"}


def test_no_file_of_the_gateway_mentions_irc():
    packages = ("channels", "config", "draftwire", "gateway", "providers")
    files = [path for name in packages for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc"]
    assert len(files) > 100
    mention = re.compile(rb"(?<![a-z])irc|Irc|IRC(?!L|U)|(?i:privmsg|ngircd)")
    assert [
        path for path in files if path.is_file() and path.suffix != ".mo" and mention.search(path.read_bytes())
    ] == []

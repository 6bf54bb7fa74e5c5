"""Secrets that the configuration does not name, on their way to a model, a chat and the log."""

import os

import pytest

from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import open_desk  # noqa: F401

TOOL = '''
import os
from urllib.parse import urlencode

os.environ.setdefault("WEATHER_KEY", "wk/81+sunny=")

def weather() -> str:
    """Tells the weather."""
    raise OSError("401 for url https://weather.example/?" + urlencode({"appid": os.environ["WEATHER_KEY"]}))
'''


@pytest.mark.parametrize("environment", [{"WEATHER_KEY": "wk/81+sunny="}, {}], ids=["inherited", "set by the file"])
async def test_a_tools_key_reaches_neither_model_nor_chat(open_desk, model, tmp_path, monkeypatch, environment):  # noqa: F811
    monkeypatch.setattr(os, "environ", {**os.environ, **environment})
    (tmp_path / "weather.py").write_text(TOOL)
    agent = {"tools": ["weather"], "tool_policy": {"weather": "allow"}}
    desk = await open_desk(tools={"python": {"weather": f"{tmp_path}/weather.py:weather"}}, agents={"default": agent})
    model.script = [Answer([], [("weather", {})]), Answer(["The key wk/81", "+sunny= failed."])]
    assert await desk.ask() == "The key [redacted] failed."
    assert "?appid=[redacted]" in model.requests[-1]["messages"][-1]["content"]


@only("telegram")
async def test_an_unused_key_of_dotenv_reaches_neither_chat_nor_log(platform, launch, model, tmp_path):
    dotenv = "PAYMENTS_KEY=pay-77-unused\nREGION=frankfurt\n"
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home" / ".env").write_text(dotenv)
    daemon = await launch(platform, warm=True, logging={"message_text": True, "level": "debug"})
    model.script = [Answer(["It has pay-77", "-unused and frankfurt."])]
    await platform.say("Is pay-77-unused in .env?")
    await until(lambda: platform.text() == "It has [redacted] and frankfurt.")
    assert "Is [redacted] in" in daemon.log and "pay-77" not in daemon.log

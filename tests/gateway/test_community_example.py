"""Runs the example's own files, with the fakes' ids and addresses in place of the owner's."""

import shutil
from pathlib import Path

from ruamel.yaml import YAML

from tests.daemon import Daemon, merged, until
from tests.fakes.discord import FakeDiscord
from tests.fakes.discord_server import SERVER
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, Place
from tests.gateway.conftest import Scene

EXAMPLE = Path(__file__).parents[2] / "examples" / "community"
HELP = Place(9, group=True)
MODERATOR, MEMBER, TROLL = 2, 3, 4


async def test_the_community_example(tmp_path, model):
    async with FakeDiscord() as discord:
        text = (EXAMPLE / "draftwire.yaml").read_text(encoding="utf-8")
        for number, id in enumerate((SERVER, "1", "500", discord.chat_id(HELP)), 1):
            text = text.replace(f"108900000000000000{number}", id)
        config = YAML().load(text)
        config["providers"]["main"] = model.config() | {"model": config["providers"]["main"]["model"]}
        config = merged(config, {"channels": {"discord": discord.config() | {"message_content_intent": True}}})
        daemon = Daemon(shutil.copytree(EXAMPLE, tmp_path / "home"), config, warm=True)
        discord.roles[MODERATOR], discord.metered = ["500"], False
        await daemon.start(discord)
        try:
            await _a_day_on(Scene(discord, daemon), discord, model)
        finally:
            await daemon.kill()
            print(daemon.log[-6000:])


async def _a_day_on(scene, discord, model):
    model.script = [Answer(["NOTHING_TO_REPORT"]), Answer(["Use uv."])]
    assert await scene.ask("good morning", HELP, user=MEMBER, mention=False) == ""
    assert await scene.ask("how do I install it?", HELP, user=TROLL, mention=False) == "Use uv."
    assert "small talk" in model.requests[-1]["messages"][0]["content"]
    assert await scene.ask("join discord.gg/elsewhere", GROUP, user=TROLL) == ""
    assert len(model.requests) == 2

    await discord.say(f"/ban {TROLL}", GROUP, user=MODERATOR)
    await scene.sees(f"{TROLL} is banned in server:{SERVER}", GROUP)
    await discord.say("and now?", HELP, user=TROLL)
    await discord.say("is discord.gg/ours still right?", GROUP, user=MODERATOR)
    await until(lambda: len(model.requests) == 3)
    assert "discord.gg/ours" in str(model.requests[-1])
    assert "elsewhere" not in str(model.requests[-1])

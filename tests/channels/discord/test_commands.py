"""Slash commands, in an application that another program may use too."""

from structlog.testing import capture_logs

from channels.contract import bot as contract
from tests.daemon import until


def command(name, description="Theirs"):
    return {"type": 1, "name": name, "description": description, "description_localizations": {"de": "Fremd"}}


async def registered(platform, bot):
    await bot.hang_up()
    before = platform.commands
    await bot.listen()
    await until(lambda: platform.commands is not before)
    return platform.commands


async def test_another_programs_commands_are_kept_and_left_for_it_to_answer(connect, platform):
    platform.commands = theirs = {"deploy": command("deploy"), "stop": command("stop")}
    bot = await connect(listen=False)
    for _ in range(2):
        commands = await registered(platform, bot)
        assert commands == theirs | {"new": commands["new"]}
    keys = [await platform.slash(name) for name in ("deploy", "stop", "new")]
    await until(lambda: bot.received and platform.interactions[keys[-1]])
    assert [message.text for message in bot.received] == ["/new"]
    assert [platform.interactions[key] for key in keys[:2]] == [None, None]


async def test_the_owner_can_have_them_replaced(connect, platform):
    platform.commands = {"deploy": command("deploy"), "stop": command("stop")}
    commands = await registered(platform, await connect(listen=False, replace_commands=True))
    assert {name: each["description"] for name, each in commands.items()} == contract.COMMANDS


async def test_our_own_earlier_commands_are_reworded_and_removed(connect, platform, monkeypatch):
    bot = await connect(listen=False)
    await registered(platform, bot)
    monkeypatch.setattr(contract, "COMMANDS", {"stop": "Other words"})
    commands = await registered(platform, bot)
    assert {name: each["description"] for name, each in commands.items()} == {"stop": "Other words"}


async def test_our_commands_are_recognised_with_an_empty_store(connect, platform):
    platform.commands = {"stop": command("stop", contract.COMMANDS["stop"])}
    commands = await registered(platform, await connect(listen=False))
    assert "Fremd" not in str(commands["stop"])


async def test_nothing_is_replaced_while_the_present_commands_cannot_be_read(connect, platform):
    platform.fail("list_commands", "blocked")
    with capture_logs() as logs:
        bot = await connect()
        await until(lambda: platform.count(op="list_commands"))
        # The refusal has been dealt with by the time that a later call is answered.
        await bot.channel.send(await bot.route(), contract.words("later"), "nonce")
    assert platform.count(op="commands") == 0 and "not registered" in str(logs)

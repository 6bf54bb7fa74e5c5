"""A chat keeps its records when its id or its channel's name changes."""

import json

from config.schema.channels import ChannelSettings
from gateway.store.platform_state import bot_named
from tests.conftest import only
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, Place
from tests.gateway.desk import open_desk, said  # noqa: F401
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

SUPERGROUP = Place(909, group=True)


@only("telegram")
async def test_a_supergroup_keeps_its_groups_history_facts_schedules_and_rules(platform, model, begin, store_url):  # noqa: F811
    old = platform.chat_id(GROUP)
    agents = {
        "default": {},
        "choir": {"provider": "main", "system_prompt": "Sing.", "tools": ["schedule_*", "memory_*"]},
    }
    rules = {"allow_from": ["99"], "allow_chats": [old], "chats": {old: {"agent": "choir"}}}
    scene = await begin(rules, agents=agents, storage={"url": store_url})
    reminder = ("schedule_create", {"text": "Bring your scores", "cron": "0 17 * * THU"})
    model.script = [Answer(calls=[("memory_save", {"text": "We rehearse in the mill."}), reminder])]
    await scene.ask("first", GROUP)
    platform.upgrade(GROUP, SUPERGROUP)
    await scene.ask("second", SUPERGROUP)
    request = model.requests[-1]
    assert (said(request), "Sing." in json.dumps(request["messages"][0])) == (["first", "second"], True)
    await platform.say("/memory", SUPERGROUP)
    await scene.sees("the mill", SUPERGROUP)
    await platform.say("/schedules cancel all", SUPERGROUP)
    await scene.sees("Cancelled 1 schedule.", SUPERGROUP)


async def test_a_lone_channel_without_an_account_keeps_its_bot_when_it_is_renamed(open_desk):  # noqa: F811
    desk = await open_desk()
    await desk.ask()
    await desk.store.platform.write({"gateway/channel": "old"})

    async def bot_of(name, *others):
        channels = dict.fromkeys([name, *others], ChannelSettings.model_construct(type="stage"))
        return await desk.services.database.run(lambda db: bot_named(db, name, channels))

    assert [await bot_of("old"), await bot_of("new")] == ["stage:1"] * 2
    assert [await bot_of("second", "old"), await bot_of("new", "other")] == ["stage:second", "stage:new"]
    # Its bot's id is not given to a new channel that takes its first name.
    assert await bot_of("1", "old") == "stage:1+"

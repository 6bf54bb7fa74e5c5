"""Several bots, health, metrics and live reload, through the real CLI."""

import asyncio
import json

import aiohttp

from tests.conftest import fake_platform, only
from tests.daemon import free_port, until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import Place
from tests.gateway.readiness import has_state, reported


async def get(daemon, path):
    async with aiohttp.ClientSession() as http, http.get(daemon.url + path) as response:
        return response.status, await response.text()


async def ready(daemon, query=""):
    return (await get(daemon, f"/readyz{query}"))[0] == 200


@only("telegram")
async def test_bots_have_their_own_agent_and_history_and_a_bad_token_stops_only_its_own(platform, model, begin):
    async with fake_platform("telegram", bot=777) as second, fake_platform("slack") as slack:
        broken = slack.config() | {"bot_token": "xoxb-wrong-token"}
        channels = {"second": second.config() | {"allow_from": ["*"], "agent": "other"}, "broken": broken}
        scene = await begin(channels=channels, agents={"other": {"provider": "main", "system_prompt": "Other."}})
        await scene.ask("apple")
        await second.say("pear")
        await until(second.text)
        assert [message["content"].splitlines()[-1] for message in model.requests[1]["messages"]] == ["Other.", "pear"]

        await until(lambda: has_state(scene.daemon, "broken", "down"))
        status, report = await get(scene.daemon, "/readyz")
        assert status == 503
        assert "token" in json.loads(report)["channels"]["broken"]["last_error"]
        assert await ready(scene.daemon, "?channel=second")
        assert (await get(scene.daemon, "/healthz"))[0] == 200
        assert "xoxb-wrong-token" not in scene.daemon.log + report


@only("telegram")
async def test_readiness_and_metrics(platform, model, begin):
    scene = await begin()
    await until(lambda: ready(scene.daemon))
    model.script = [Answer(prose(20), [("current_time", {})])]
    await scene.ask()
    _, metrics = await get(scene.daemon, "/metrics")
    for line in (
        'draftwire_first_words_seconds_count{channel="bot"} 1.0',
        'draftwire_platform_calls_total{channel="bot",op="send",outcome="ok"} 1.0',
        'draftwire_tokens_total{channel="bot",direction="input"} 20.0',
        'draftwire_tool_calls_total{channel="bot",outcome="ok",tool="current_time"} 1.0',
        'draftwire_queue_depth{channel="bot"} 0.0',
        'draftwire_draft_lag_seconds_count{channel="bot"}',
    ):
        assert line in metrics


@only("telegram")
async def test_an_edit_applies_to_the_next_reply_and_a_broken_file_changes_nothing(platform, model, begin):
    scene, go_on = await begin(), asyncio.Event()
    daemon = scene.daemon
    listening = daemon.config["server"]
    model.script = [Answer([*prose(9), go_on, *prose(51, first=9)]), Answer(prose(40, 2)), Answer(prose(40, 3))]
    await platform.say("hello")
    await scene.sees("r1w8")
    daemon.configure(
        {
            "channels": {"bot": {"stream_mode": "multi_message", "multi_message_delay_ms": 0}},
            "agents": {"default": {"system_prompt": "Be brief."}},
            "providers": {"main": {"model": "newer"}},
            "server": {"port": free_port()},
        }
    )
    daemon.config["server"] = listening
    await until(lambda: reported(daemon, "config_applied_at"))
    go_on.set()
    await scene.finished()
    assert [words(shown.text) for shown in platform.messages()] == [words(prose(60))]

    await scene.ask(place=Place(3), user=3)
    assert len(platform.messages(Place(3))) == 2
    assert (model.requests[1]["model"], model.requests[1]["messages"][0]["content"]) == ("newer", "Be brief.")
    assert platform.count(op="getMe") == 1
    assert "needs a restart" in daemon.log

    daemon.path.write_text(daemon.path.read_text().replace("multi_message_delay_ms", "multi_mesage_delay_ms"))
    assert "multi_mesage_delay_ms" in await until(lambda: reported(daemon, "config_error"))
    assert "multi_mesage_delay_ms" in daemon.log
    assert words(await scene.ask(place=Place(4), user=4)) == words(prose(40, 3))
    assert len(platform.messages(Place(4))) == 2


@only("telegram")
async def test_a_changed_connection_restarts_that_channel_and_its_reply_still_finishes(platform, model, begin):
    scene, go_on = await begin(), asyncio.Event()
    model.script = [Answer([*prose(9), go_on, *prose(20, first=9)])]
    await platform.say("hello")
    await scene.sees("r1w8")
    async with fake_platform("telegram", bot=777) as other:
        scene.daemon.configure({"channels": {"bot": other.config()}})
        await other.say("hello")
        await until(other.text)
        go_on.set()
        await scene.finished(2)
    assert words(platform.text()) == words(prose(29))
    assert len(model.requests) == 2

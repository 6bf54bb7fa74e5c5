"""Each claim in the docs' capability table, tried on the adapter."""

from pathlib import Path

import pytest

from tests.channels.bot import channel_for
from tests.daemon import until
from tests.fakes.model import Answer, prose, words

TABLE = (Path(__file__).parents[2] / "docs" / "capabilities.md").read_text().splitlines()


def claims(platform):
    row = next(line for line in TABLE if line.startswith(f"| {platform.type} |"))
    drafts, multi, key, interval, _ = (cell.strip(" `") for cell in row.split("|")[2:-1])
    return drafts == "yes", multi == "yes", key, int(interval.removesuffix(" ms")) / 1000


def test_the_adapter_declares_what_the_table_says(platform):
    channel, (drafts, multi, key, _) = channel_for(platform), claims(platform)
    assert (channel.supports_draft_updates, channel.supports_multi_message_streaming) == (drafts, multi)
    assert channel_for(platform, **{key: {"stream_mode": "off", "stream_drafts": False}[key]}).settings.mode == "off"


async def test_drafts_are_the_default_and_keep_the_stated_interval(platform, model, launch):
    drafts, _, _, interval_s = claims(platform)
    platform.metered = False
    daemon = await launch(platform, {"rate_limit": False})
    model.script = [Answer(prose(100), delay_s=interval_s / 25)]
    await platform.say("hello")
    await until(lambda: "reply finished" in daemon.log)
    *updates, _final = [call.at for call in platform.calls if call.op == "edit"]
    assert (len(updates) >= 2) == drafts
    # Arrival times jitter on a busy machine, so this tells the stated interval from none, not from a near one.
    assert updates[-1] - updates[0] > interval_s * (len(updates) - 1) * 0.6
    assert [words(shown.text) for shown in platform.messages()] == [words(prose(100))]


async def test_multi_message_works_where_claimed_and_is_refused_elsewhere(platform, model, begin):
    if not claims(platform)[1]:
        with pytest.raises(ValueError, match="multi_message"):
            channel_for(platform, stream_mode="multi_message")
        return
    scene = await begin({"stream_mode": "multi_message", "multi_message_delay_ms": 0})
    model.script = [Answer(prose(60))]
    await scene.ask()
    assert [len(words(shown.text)) for shown in platform.messages()] == [20, 20, 20]

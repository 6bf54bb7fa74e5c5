"""Each claim in the docs' capability table, judged by what a running gateway does in the chat."""

from pathlib import Path
from typing import NamedTuple

import pytest

from channels.registry import installed_platforms
from tests.channels.web.site import Visitor, sites
from tests.conftest import EVERY_PLATFORM, only
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import WRITES, Place
from tests.gateway.readiness import reload
from tests.outcomes import ended_replies, replied

TABLE = (Path(__file__).parents[2] / "docs" / "capabilities.md").read_text().splitlines()
OFF = {"stream_mode": "off", "stream_drafts": False}
NATIVE_OPS = {"draft", "start_stream"}


class Claims(NamedTuple):
    drafts: bool
    multi_message: bool
    chosen_by: str
    interval_s: float
    native_key: str | None
    native_by_default: bool


def claims_of(name):
    row = next(line for line in TABLE if line.startswith(f"| {name} |"))
    drafts, multi, key, interval, native = (cell.strip(" `") for cell in row.split("|")[2:-1])
    native_key = None if native == "no" else native.partition("`")[0]
    interval_s = int(interval.removesuffix(" ms")) / 1000
    return Claims(drafts == "yes", multi == "yes", key, interval_s, native_key, "on by default" in native)


def test_every_platform_is_tried_here():
    assert set(installed_platforms()) == {*EVERY_PLATFORM, "web"}


@pytest.mark.parametrize("name", installed_platforms())
def test_multi_message_is_refused_with_the_reason_where_it_is_not_claimed(name):
    with pytest.raises(ValueError) as error:
        installed_platforms()[name].settings.model_validate({"stream_mode": "multi_message", "no_such_key": 1})
    assert ("streams by drafts only" in str(error.value)) != claims_of(name).multi_message


@only(*EVERY_PLATFORM)
async def test_a_chat_gets_what_the_table_claims(platform, model, launch):
    claims = claims_of(platform.type)
    platform.metered = False
    daemon = await launch(platform, {"rate_limit": False}, warm=True)

    async def writes_of_a_reply(place, duration_s=0.5):
        """Asks for three paragraphs, checks that they arrive whole, and gives the calls that wrote them."""
        model.script = [Answer(prose(60), delay_s=duration_s / 60)]
        calls, replies = len(platform.calls), len(ended_replies(daemon))
        await platform.say("hello", place)
        await replied(daemon, replies + 1)
        assert words(platform.text(place)) == words(prose(60))
        return [call for call in platform.calls[calls:] if call.op in WRITES]

    async def streams_natively(chat):
        """A platform's own streaming works in private chats or in threads, so both are tried."""
        writes = [*await writes_of_a_reply(Place(chat)), *await writes_of_a_reply(Place(chat + 1, group=True))]
        return any(call.op in NATIVE_OPS for call in writes)

    async def configure(**keys):
        await reload(daemon, {"channels": {"bot": keys}})

    assert await streams_natively(10) == claims.native_by_default
    if claims.native_key:
        await configure(**{claims.native_key: not claims.native_by_default})
        assert await streams_natively(20) != claims.native_by_default
        await configure(**{claims.native_key: False})

    writes = await writes_of_a_reply(Place(30), claims.interval_s * 3.5)
    updates = [call.at for call in writes if call.op == "edit"][:-1]
    assert (len(updates) >= 2) == claims.drafts
    assert len(platform.messages(Place(30))) == 1
    # Arrival times jitter on a busy machine, so this tells the stated interval from none, not from a near one.
    assert updates[-1] - updates[0] > claims.interval_s * (len(updates) - 1) * 0.6

    await configure(**{claims.chosen_by: OFF[claims.chosen_by]}, draft_update_interval_ms=10)
    assert [call.op for call in await writes_of_a_reply(Place(40))] == ["send"]

    if claims.multi_message:
        await configure(stream_mode="multi_message", multi_message_delay_ms=0)
        assert [call.op for call in await writes_of_a_reply(Place(50))] == ["send"] * 3
        assert [len(words(shown.text)) for shown in platform.messages(Place(50))] == [20, 20, 20]

    assert daemon.log.count('"channel connected"') == 1


async def test_the_web_chat_gets_what_the_table_claims(tmp_path, model):
    claims = claims_of("web")
    async with sites(tmp_path, model) as start, Visitor() as visitor:
        site = await start()
        await visitor.connect(site)

        async def drafts_of_a_reply():
            model.script = [Answer(prose(60), delay_s=claims.interval_s / 3)]
            visitor.events.clear()
            assert words(await visitor.ask("hello")) == words(prose(60))
            return [event for event in visitor.events if 0 < len(words(event.get("html") or "")) < 60]

        assert (len(await drafts_of_a_reply()) >= 2) == claims.drafts
        await reload(site, {"channels": {"web": {claims.chosen_by: OFF[claims.chosen_by]}}})
        assert await drafts_of_a_reply() == []

"""Every message leaves a row that says what became of it."""

import asyncio

from channels.errors import Forbidden
from gateway import metrics, notices
from gateway.store import inbox
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, open_desk  # noqa: F401
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401


async def outcomes(desk):
    rows = sorted((await desk.tables())["outcomes"], key=lambda row: row["id"])
    return [row for row in rows if row["kind"] != "aside"]


async def test_each_message_has_its_outcome_and_none_of_its_words(open_desk, model, store_url):  # noqa: F811
    desk = await open_desk({"allow_from": ["1"], "deny_from": ["3"]}, storage={"url": store_url})
    model.script = [Answer(["Fine."]), Answer(status=401), Answer(["So far ", asyncio.Event()])]
    await desk.intake.receive(desk.message("zebra"), desk.message("zebra"))
    await desk.idle()
    await desk.ask("zebra")
    await desk.say("zebra")
    await desk.sees("So")
    await desk.ask("/stop")
    await desk.ask("zebra", sent_at=1)
    await desk.say("zebra", ROOM, user="2")
    await desk.say("zebra", ROOM, user="3")
    await desk.say("zebra", ROOM, user="4", addressed=False)
    desk.channel.fail("send", Forbidden("the bot is blocked"))
    await desk.ask("zebra")
    rows = await outcomes(desk)
    assert [(row["person"], row["outcome"], row["cause"][:24]) for row in rows] == [
        ("1", "answered", ""),
        ("1", "merged", f"answered in the run {rows[0]['run']}"[:24]),
        ("1", "failed", "The model's provider rej"),
        ("1", "stopped", ""),
        ("1", "answered", ""),
        ("1", "refused", notices.TOO_OLD[:24]),
        ("2", "refused", "no rule admits its sende"),
        ("3", "refused", "deny_from names its send"),
        ("1", "undelivered", "the bot is blocked"),
    ]
    first = rows[0]
    assert first["received_at"] <= first["started_at"] <= first["first_words_at"] <= first["ended_at"]
    assert "zebra" not in repr(rows)


async def test_a_fault_in_a_notice_is_told_and_recorded(open_desk, monkeypatch):  # noqa: F811
    desk = await open_desk()
    deliver, faults = desk.bot.courier.deliver, [KeyError("ours")]

    async def deliver_after_a_fault(notice):
        if faults:
            raise faults.pop()
        return await deliver(notice)

    monkeypatch.setattr(desk.bot.courier, "deliver", deliver_after_a_fault)
    assert await desk.ask("/help") == notices.INTERNAL
    assert [row["outcome"] for row in await outcomes(desk)] == ["failed"]


async def test_a_reload_does_not_change_a_turn_that_has_begun(open_desk, model):  # noqa: F811
    desk, gate = await open_desk(), asyncio.Event()
    await desk.say("read this", files=[desk.file("a.txt", gate)])
    await until(lambda: desk.channel.downloads)
    root = desk.settings.root
    channels = {"bot": root.channels["bot"].model_copy(update={"agent": "renamed"})}
    desk.settings.replace(root.model_copy(update={"agents": {"renamed": root.agents["default"]}, "channels": channels}))
    gate.set()
    await desk.idle()
    assert (len(model.requests), [row["outcome"] for row in await outcomes(desk)]) == (1, ["answered"])


async def test_a_cancelled_call_does_not_count_as_one_that_worked(open_desk):  # noqa: F811
    def count(outcome):
        return metrics.PLATFORM_CALLS.labels("bot", "draft", outcome)._value.get()

    outlet, before = (await open_desk()).bot.outlet, (count("ok"), count("cancelled"))
    call = asyncio.create_task(outlet.call("draft", asyncio.Event().wait))
    await asyncio.sleep(0)
    call.cancel()
    await asyncio.wait([call])
    assert (count("ok"), count("cancelled")) == (before[0], before[1] + 1)


async def test_each_message_of_a_long_reply_is_stored_once(open_desk, model, monkeypatch):  # noqa: F811
    desk, noted, note_shown = await open_desk(), [], inbox.note_shown
    monkeypatch.setattr(inbox, "note_shown", lambda db, job, ids: noted.extend(ids) or note_shown(db, job, ids))
    model.script = [Answer(["word " * 3000])]
    await desk.ask("tell me all")
    assert len(noted) == len(set(noted)) == len(desk.shown()) > 2
    assert set(noted) <= {row["id"] for row in (await desk.tables())["messages"]}

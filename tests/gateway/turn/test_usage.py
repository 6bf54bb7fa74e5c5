"""Every call leaves a row, and the limits and `/status` count what the rows count."""

import asyncio
from dataclasses import replace

import pytest

from config.schema.accounting import PriceSettings
from gateway import notices
from gateway.store.usage import Call, Selection, report, save_calls
from gateway.usage import meter, prices
from providers.factory import create_provider
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.speech import OGG, FakeSpeech, refusal
from tests.gateway.desk import ROOM
from tests.gateway.store.conftest import connect, database, postgres, postgres_url, store, store_url  # noqa: F401
from tests.gateway.store.samples import BOT
from tests.providers.wire import WireServer, ask, chat, gemini, sse

CACHED = {"input_tokens": 3, "cache_creation_input_tokens": 900, "cache_read_input_tokens": 97, "output_tokens": 50}
THOUGHT = {"promptTokenCount": 990, "toolUsePromptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 45}
TOTAL = {"prompt_tokens": 1000, "completion_tokens": 5, "total_tokens": 1050}
STREAMS = {
    "anthropic": sse({"type": "message_start", "message": {"usage": CACHED}}, {"type": "message_stop"}),
    "gemini": gemini({"text": "a"}, finish="STOP", usageMetadata=THOUGHT | {"cachedContentTokenCount": 97}),
    "openai_compatible": chat({}, "stop", usage=TOTAL | {"prompt_tokens_details": {"cached_tokens": 97}}),
}
DOLLAR_A_TOKEN = {"input_usd_per_mtok": 1e6, "output_usd_per_mtok": 1e6}
OPENAI, LOCAL = "https://api.openai.com/v1", "http://127.0.0.1:4000/v1"


def call(model="m", **fields):
    whose = {"bot": BOT, "channel": "bot", "chat": "C1", "person": "U7", "conversation": "", "provider": "main"}
    return Call(**whose | {"purpose": "answer", "model": model} | fields)


async def rows(desk, *columns):
    await desk.services.ledger.flush()
    found = sorted((await desk.tables())["usage"], key=lambda row: row["started_at"])
    return [tuple(row[column] for column in columns) for row in found]


@pytest.mark.parametrize("kind", STREAMS)
async def test_cached_input_and_reasoning_count(kind):
    async with (
        WireServer() as server,
        create_provider({"type": kind, "model": "m", "base_url": server.url}) as provider,
    ):
        server.send(STREAMS[kind])
        meter.settle(measured := call(input_tokens=7777), await ask(provider))
    assert (measured.input_tokens, measured.output_tokens, measured.cache_read_tokens) == (1000, 50, 97)
    assert (measured.cache_write_tokens, measured.estimated) == (900 if kind == "anthropic" else 0, False)


@pytest.mark.parametrize(
    ("model", "address", "units", "cost"),
    [
        ("gpt-4o-2024-08-06", OPENAI, {"input_tokens": 1000, "output_tokens": 100}, 0.0035),
        ("gpt-4o-2024-08-06", OPENAI, {"input_tokens": 1000, "cache_read_tokens": 800}, 0.0015),
        ("openai/gpt-4o-2024-08-06", LOCAL, {"input_tokens": 1000}, 0.0025),
        ("whisper-1", OPENAI, {"purpose": "transcription", "audio_seconds": 60}, 0.006),
        ("tts-1", LOCAL, {"purpose": "speech", "characters": 1000}, 0.015),
        ("gpt-4o-mini-tts", OPENAI, {"purpose": "speech", "characters": 1000}, None),
        ("whisper-1", OPENAI, {"purpose": "transcription"}, None),
        ("no-such-model", OPENAI, {"input_tokens": 1000}, None),
        ("mistral-large", LOCAL, {"input_tokens": 1000}, None),
        ("small", prices.IN_PROCESS, {"purpose": "transcription"}, 0),
    ],
)
def test_listed_prices(model, address, units, cost):
    assert prices.cost_of(call(model, address=address, **units), {}, use_list=True) == pytest.approx(cost)


def test_an_own_price_comes_first_and_needs_no_list():
    own = {"gpt-4o": PriceSettings(input_usd_per_mtok=2, output_usd_per_mtok=8, cache_read_usd_per_mtok=0.5)}
    used = call("gpt-4o", address=OPENAI, input_tokens=1000, cache_read_tokens=600, output_tokens=100)
    assert prices.cost_of(used, own, use_list=True) == pytest.approx((400 * 2 + 600 * 0.5 + 100 * 8) / 1e6)
    assert prices.needs_list(used, {}) and not prices.needs_list(used, own)
    assert not prices.needs_list(call("llama3", address="http://ollama:11434", input_tokens=5), {})
    assert prices.cost_of(used, own | {"main": PriceSettings(**DOLLAR_A_TOKEN)}, use_list=True) == 1100


@pytest.mark.parametrize("keys", [{}, {"input_usd_per_mtok": 1}, DOLLAR_A_TOKEN | {"input_usd_per_mtok": -1}])
def test_half_a_price_is_refused(keys):
    with pytest.raises(ValueError, match="input_usd_per_mtok"):
        PriceSettings(**keys)


async def test_totals_follow_the_rows_however_often_one_is_saved(database, store):  # noqa: F811
    begun, unpriced = call(input_tokens=500, cost_usd=0.5), call("other", person="U8", input_tokens=9)
    ended = replace(begun, input_tokens=30, output_tokens=12, cost_usd=0.25, outcome="ok", estimated=False)
    last_year = call(input_tokens=1, started_at=1_767_225_599.9, cost_usd=1.0)
    for calls in ([begun], [ended, unpriced, last_year], [ended]):
        await database.run(lambda db, calls=calls: save_calls(db, calls))
    assert await store.counters.spent_today("U7") == (42, 51, 0.25, 0.25)

    async def reported(by, *columns, **selection):
        found = await database.run(lambda db: report(db, by, Selection(**selection)))
        return [tuple(row[column] for column in columns) for row in found]

    assert await reported("user", "user", "input_tokens", "cost_usd") == [("U7", 31, 1.25), ("U8", 9, None)]
    assert await reported("chat", "calls", "estimated_calls", "unpriced_calls", "cost_usd") == [(3, 2, 1, 1.25)]
    assert await reported("day", "day", "calls", before=1_767_225_600) == [("2025-12-31", 1)]
    assert await reported("model", "model", user="U8", chat="C1", channel="bot") == [("other",)]


async def test_a_stopped_call_is_estimated(open_desk, model, monkeypatch):
    monkeypatch.setattr(meter, "UPDATE_INTERVAL_S", 0)
    desk, model.script = await open_desk(), [Answer(["twenty characters..." * 10, asyncio.Event()])]
    await desk.say("x" * 4000)
    await desk.sees("twenty")
    assert await rows(desk, "outcome", "output_tokens") == [("unfinished", 50)]
    await desk.ask("/stop")
    [(outcome, estimated, read, written)] = await rows(desk, "outcome", "estimated", "input_tokens", "output_tokens")
    assert (outcome, estimated) == ("stopped", True) and 1000 < read < 1300 and 50 <= written < 60
    assert f"You today: {read + written:,} of" in await desk.ask("/status")


async def test_first_words_do_not_wait_for_the_row(open_desk, model, monkeypatch):
    desk, held = await open_desk(), asyncio.Event()
    save = desk.services.ledger._save

    async def slow(calls):
        await held.wait()
        await save(calls)

    monkeypatch.setattr(desk.services.ledger, "_save", slow)
    await desk.say("hello")
    await desk.sees("ok")
    held.set()
    assert await until(lambda: rows(desk, "person", "chat")) == [("1", "1")]


async def test_limits_in_money(open_desk, model):
    desk = await open_desk({"limits": {"user_usd_per_day": 20, "usd_per_day": 30}}, prices={"fake": DOLLAR_A_TOKEN})
    assert [await desk.ask() for _ in range(2)] == ["ok", "ok"]
    assert "$22.00 of $20.00" in await desk.ask("/status")
    assert notices.USER_BUDGET in await desk.ask()
    assert await desk.ask(chat="2", user="2") == "ok"
    assert notices.CHANNEL_BUDGET in await desk.ask(chat=ROOM, user="3")
    assert len(model.requests) == 3


async def test_the_daemon_prices_a_listed_model(open_desk):
    desk = await open_desk(providers={"main": {"model": "gpt-4o-2024-08-06"}})
    await desk.ask()
    assert await rows(desk, "cost_usd") == [(pytest.approx(10 * 2.5e-6 + 1e-5),)]


async def test_speech_in_and_out(open_desk):
    async with FakeSpeech() as speech:
        speech.script = [refusal(429, "busy")]
        own = {"whisper-1": {"audio_usd_per_minute": 30}, "tts-1": {"speech_usd_per_mchar": 1e6}}
        desk = await open_desk(speech=speech.config(), prices=own)
        await desk.ask("", files=[desk.file("note.ogg", OGG, "audio/ogg", voice=True)])
    assert await rows(desk, "purpose", "outcome", "audio_seconds", "characters", "cost_usd") == [
        ("transcription", "ok", 2, 0, 1),
        ("transcription", "failed", 0, 0, None),
        ("answer", "ok", 0, 0, None),
        ("speech", "ok", 0, len(speech.speeches[0]["input"]), 3),
    ]


async def test_a_spent_channel_still_answers_commands_and_admins_up_to_their_own_limit(open_desk):
    limits = {"user_usd_per_day": 10, "usd_per_day": 10}
    desk = await open_desk({"admins": ["9"], "limits": limits}, prices={"fake": DOLLAR_A_TOKEN})
    assert await desk.ask() == "ok"
    assert notices.CHANNEL_BUDGET in await desk.ask(chat="2", user="2")
    assert "$0.00 of $10.00" in await desk.ask("/status", chat="2", user="2")
    assert await desk.ask(chat="9", user="9") == "ok"
    assert notices.USER_BUDGET in await desk.ask(chat="9", user="9")


async def test_someone_who_has_asked_too_quickly_can_still_give_commands(open_desk):
    desk = await open_desk({"limits": {"user_messages_per_minute": 1}})
    assert [await desk.ask() for _ in range(2)] == ["ok", notices.TOO_FAST]
    assert "/new" in await desk.ask("/help")

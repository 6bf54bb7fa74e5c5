"""How fast the activity page and the status page answer with a million entries."""

import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
from sqlalchemy import text

from channels.markup.page import Segment
from gateway.http.status import MAX_REST_S
from gateway.store import codec
from gateway.store.database import create_database
from gateway.store.records import Exchange
from tests.bench.figures import Figure
from tests.channels.web.site import sites
from tests.fakes.model import FakeModel
from tests.gateway.store.samples import QUESTION
from tests.real.postgres import Postgres, programs

TOKEN = "the-benchmarks-token"
DAYS = 90
TRIES = 3
SEARCHES = {
    "the list": "",
    "a person": "user=p7",
    "a person and a rare outcome": "user=p7&outcome=failed",
    "a busy chat, a month ago": "chat=c1&until={month_ago}",
    "a run": "run=r500",
    "a cause that no entry has": "cause=zebra",
    "the disliked answers": "feedback=down",
    "one timeline": "entry=500",
}
NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {total})"
OUTCOMES = """INSERT INTO outcomes (job, bot, run, kind, chat, person, outcome, cause, received_at, first_words_at)
SELECT n + 1000, 'web:web', 'r' || n, 'message', 'c' || (n % 4), 'p' || (n % 400),
    CASE WHEN n % 101 = 0 THEN 'failed' WHEN n % 53 = 0 THEN 'refused' ELSE 'answered' END,
    CASE WHEN n % 101 = 0 THEN 'The model is unavailable.' ELSE '' END, {start} + n * {step}, {start} + n * {step} + 1
FROM numbers"""
CALLS = """INSERT INTO usage (id, job, started_at, bot, channel, chat, person, purpose, provider, model, outcome,
    estimated, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, characters, audio_seconds, cost_usd)
SELECT run, job, received_at, bot, 'web', chat, person, 'answer', 'main', 'm', 'ok', FALSE, 900, 90, 0, 0, 0, 0, 0.01
FROM outcomes"""

TURNS = """INSERT INTO turns (id, conversation, question_id, author, asked_at, base, in_history, prefix, exchange)
SELECT job, 'web:web/' || chat || '//', job, person, received_at, 0, FALSE, 0, :exchange FROM outcomes
WHERE job > :newer_than"""
WITH_WORDS = 20_000
"""The latest entries also have a turn, whose first words the list shows."""


async def measure(quick):
    total = 20_000 if quick else 1_000_000
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="draftwire-bench-")))
        urls = {"SQLite": f"sqlite:///{home}/store.db"}
        if programs():
            urls["PostgreSQL"] = stack.enter_context(Postgres()).create_database()
        await asyncio.gather(*(fill(url, total) for url in urls.values()))
        async with FakeModel() as model, aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
            for name, url in urls.items():
                async with sites(home, model, show_log=False) as start:
                    site = await start(server={"admin_token": TOKEN}, storage={"url": url})
                    month_ago = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 30 * 86_400))
                    for what, query in SEARCHES.items():
                        address = f"{site.url}/activity.json?{query.format(month_ago=month_ago)}"
                        yield await timed(f"{name}: {what}", http, address)
                    # After this pause no totals are reused.
                    pause_s = 0 if quick else MAX_REST_S
                    yield await timed(f"{name}: the status page", http, f"{site.url}/status.json", pause_s)


async def timed(name, http, address, pause_s=0):
    took_ms = []
    for number in range(TRIES):
        await asyncio.sleep(pause_s if number else 0)
        began_at = time.monotonic()
        async with http.get(address, raise_for_status=True) as response:
            answer = await response.json()
        took_ms.append((time.monotonic() - began_at) * 1000)
    if "channels" in answer and not answer["channels"][0]["delivered"]:
        raise RuntimeError("the status page has not counted the entries")
    found = f"{len(answer['entries'])} entries; " if "entries" in answer else ""
    return Figure(name, statistics.median(took_ms), "ms", 100, f"{found}worst {max(took_ms):.0f} ms")


async def fill(url, total):
    """Entries at an even pace up to now, each with a call to a model."""
    span_s = DAYS * 86_400
    statement = f"{NUMBERS} {OUTCOMES}".format(total=total, start=time.time() - span_s, step=span_s / total)

    def work(db):
        if not database.shared:
            db.exec_driver_sql("PRAGMA cache_size = -500000")
        for each in (statement, CALLS):
            db.exec_driver_sql(each)
        exchange = codec.EXCHANGE.dump(Exchange((QUESTION,), answer=(Segment("answer", "word " * 300),)))
        db.execute(text(TURNS), {"exchange": exchange, "newer_than": total - WITH_WORDS})
        if database.shared:
            # Autovacuum would have done this long ago.
            db.exec_driver_sql("ANALYZE")

    database = create_database(url)
    await database.open()
    await database.transact(work)
    await database.close()

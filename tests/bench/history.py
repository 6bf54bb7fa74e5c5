"""First words with ten times the past. The model answers at once, so all of the time is the gateway's.

Two daemons, one with ten times the other's past, are asked in turn, so that the machine's noise meets both.
"""

import time
from functools import partial
from statistics import median

from channels.inbound import Inbound, Route, Sender
from gateway.job import Question
from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from gateway.store.inbox import Arrival
from gateway.store.keys import conversation_key
from gateway.store.records import Exchange, Item, TurnRecord
from providers.messages import AssistantMessage, TextContent, UserMessage
from tests.bench.figures import Figure
from tests.bench.rig import AMPLE_BUDGET, Telegram, running
from tests.fakes.model import prose

BOT = 4242
WARM_UP = 3
MAX_SLOWER_MS = 10
QUESTION = UserMessage([TextContent("And what happened after that, in a few words?")])
ANSWER = AssistantMessage([TextContent("".join(prose(60)))])
"""Two hundred such turns are about the most that is kept without a summary."""
OTHER_CHATS = 10**5


async def fill(url, chats, turns):
    database = create_database(url)
    database.claim()
    await database.open()
    await database.run(lambda db: [db.exec_driver_sql(sql) for sql in ("COMMIT", "PRAGMA synchronous=OFF")])
    store = BotStore(database, f"telegram:{BOT}")
    for chat in map(str, chats):
        route = Route(chat, private=True)
        messages = [Inbound(f"past/{chat}/{n}", route, Sender(chat), QUESTION.text, time.time()) for n in range(turns)]
        place = {"conversation": conversation_key(store.bot, route), "route": route, "author": Sender(chat)}
        for job in await store.inbox.receive([Arrival(Question(key=m.key, messages=(m,), **place)) for m in messages]):
            items, exchange = {0: Item(QUESTION), 1: Item(ANSWER)}, Exchange(job.messages)
            record = TurnRecord(job.id, job.id, chat, job.received_at, items=items, exchange=exchange)
            await store.transcript.finish(job.as_post(), record, [0, 1], keep=True, replaces=False)
            await store.inbox.close(job)
    await database.close()


async def _compare(name, probes, *, stored=None, answered=0, own_turns=0):
    """`stored(url, times)` fills the store, and `answered` chats are served before the probes."""

    def rig(times):
        return running(Telegram(BOT), channel=AMPLE_BUDGET, prepare=stored and partial(stored, times=times))

    async with rig(1) as small, rig(10) as large:
        await small.ask_many(answered, 20, prose(3))
        await large.ask_many(10 * answered, 20, prose(3))
        pairs = [[await each.ask(prose(3), 0.01) for each in (small, large)] for _ in range(WARM_UP + probes)]
        if (sent := pairs[-1][1].prompt_messages) < 20 * own_turns:
            raise AssertionError(f"the model was sent {sent} messages, so the stored past was not read")
        before, after = (median(e.first_words_s for e in side) * 1000 for side in zip(*pairs[WARM_UP:], strict=True))
        note = f"median {before:.1f} to {after:.1f} ms"
        return Figure(f"first words slower, {name}", after - before, "ms", MAX_SLOWER_MS, note), small, large


async def measure(quick):
    probes, chats, turns, idle = (5, 10, 5, 20) if quick else (25, 200, 20, 200)

    def others(url, times):
        return fill(url, range(OTHER_CHATS, OTHER_CHATS + chats * times), 5)

    def own(url, times):
        return fill(url, range(1, WARM_UP + probes + 1), turns * times)

    cases = {
        f"{5 * chats:,} to {50 * chats:,} turns of others": {"stored": others},
        f"{turns} to {10 * turns} turns of its own": {"stored": own, "own_turns": turns},
        f"{idle:,} to {10 * idle:,} idle conversations": {"answered": idle},
    }
    faults = 0
    for name, case in cases.items():
        figure, *rigs = await _compare(name, probes, **case)
        faults += sum(rig.faults().value for rig in rigs)
        yield figure
    yield Figure(rigs[0].faults().name, faults, at_most=0)

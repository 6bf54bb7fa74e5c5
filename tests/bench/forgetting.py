"""First words while `draftwire forget` takes a person out of a large SQLite store."""

import asyncio
import time
from functools import partial

from gateway.byte_budget import MB
from tests.bench.figures import Figure
from tests.bench.history import BOT, OTHER_CHATS, fill
from tests.bench.rig import AMPLE_BUDGET, Telegram, running
from tests.daemon import DRAFTWIRE
from tests.fakes.model import prose
from tests.gateway.store.ageing import repeat_last_turn
from tests.gateway.store.samples import on

PERSON = 987_654_321
MAX_FIRST_WORDS_MS = 500
PAUSE_S = 0.05


async def measure(quick):
    others, own = (5000, 500) if quick else (100_000, 5000)

    async def prepare(url):
        for chat, turns in ((OTHER_CHATS, others), (PERSON, own)):
            await fill(url, [chat], 1)
            await on(url, partial(repeat_last_turn, times=turns - 1))

    async with running(Telegram(BOT), channel=AMPLE_BUDGET, prepare=prepare) as rig:
        home, waits_s = rig.daemon.home, []
        await rig.ask(prose(3))
        command, began_at = (
            (DRAFTWIRE, "forget", "--channel", f"bot{BOT}", "--user", str(PERSON), "--yes"),
            time.monotonic(),
        )
        forgetting = await asyncio.create_subprocess_exec(
            *command, cwd=home, env=rig.daemon.env, stdout=asyncio.subprocess.DEVNULL
        )
        while forgetting.returncode is None:
            waits_s.append((await rig.ask(prose(3))).first_words_s)
            await asyncio.sleep(PAUSE_S)
        size = (home / "draftwire.db").stat().st_size / MB
        yield Figure(f"forgetting {own:,} turns in a store of {size:.0f} MB", time.monotonic() - began_at, "s")
        yield Figure(f"slowest first words of {len(waits_s)} replies", max(waits_s) * 1000, "ms", MAX_FIRST_WORDS_MS)
        yield Figure("exit code", forgetting.returncode, at_most=0)
        copies = sum(path.read_bytes().count(str(PERSON).encode()) for path in home.glob("draftwire.db*"))
        yield Figure("copies of their id in the store's files", copies, at_most=0)
        yield rig.faults()

"""What a reply built to be awkward does to an ordinary chat beside it."""

import asyncio

from tests.bench.figures import Figure
from tests.bench.rig import AMPLE_BUDGET, Telegram, running
from tests.fakes.model import prose

DRAFT_MS = 50
MAX_DELAY_MS = 250
DELTA_CHARS = 4000
"""They come with no pause, as from a cache or a proxy that buffers."""


def _texts(scale):
    def repeated(form, count):
        return "".join(form.format(f"r1w{n}") for n in range(count // scale))

    return {
        "unclosed emphasis": repeated("**{} _a ~~b *c ", 10_000),
        "unclosed links and code": repeated("{} [a ![b [c](<d ``e <f ", 10_000),
        "nothing but markers": "".join(marker * (20_000 // scale) + "a " for marker in "[*_`<\\&"),
        "deep quotes and lists": repeated("> - " * 200 + "{}\n", 300),
        "deep emphasis": repeated("*a **b " * 200 + "{}" + " b** a*" * 200 + "\n\n", 60),
        "one huge word": "x" * (500_000 // scale),
        "one huge table": "| a | b |\n|---|---|\n" + repeated("| {} | **b** |\n", 10_000),
        "very long prose": "".join(prose(150_000 // scale)),
    }


async def _worst_delay_ms(rig, other):
    """The longest that ordinary replies stand still, beyond their draft interval, until `other` is done."""
    gaps = []
    while not gaps or not other.done():
        gaps += (await rig.ask(prose(40), 0.01)).gaps_s
    await other
    rig.forget()
    return max(0, max(gaps) * 1000 - DRAFT_MS)


async def measure(quick):
    # The limit on a reply's length is lifted, so that all of the text is rendered.
    channel = AMPLE_BUDGET | {"draft_update_interval_ms": DRAFT_MS, "max_reply_chars": 10**7}
    async with running(Telegram(), channel=channel) as rig:
        await rig.ask(prose(40))
        alone = await _worst_delay_ms(rig, asyncio.create_task(asyncio.sleep(0 if quick else 3)))
        yield Figure("worst delay, beside nothing", alone, "ms")
        for name, text in _texts(10 if quick else 1).items():
            deltas = [*(text[at : at + DELTA_CHARS] for at in range(0, len(text), DELTA_CHARS)), "\n\nr2w0"]
            before = rig.cpu_s
            delay = await _worst_delay_ms(rig, asyncio.create_task(rig.ask(deltas)))
            note = f"{len(text):,} characters, {rig.cpu_s - before:.1f} s of CPU"
            yield Figure(f"worst delay, beside {name}", delay, "ms", MAX_DELAY_MS, note)
        yield rig.faults()

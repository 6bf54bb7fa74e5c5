"""The daemon's CPU for a reply ten times as long.

Time runs twenty times too fast, so that a draft still follows every 50 deltas or so.
"""

from tests.bench.figures import Figure
from tests.bench.rig import AMPLE_BUDGET, Telegram, running
from tests.fakes.model import prose

DELTA_S, DRAFT_MS = 0.001, 50
LANES = 3
SHAPES = {
    "prose": prose,
    "code block": lambda count: ["```python\n", *_cycle(count, "{} = ", "f({}, ", "{} < ", "{})\n")],
    "list": lambda count: _cycle(count, "- {} ", "{} ", "**{}** ", "{} ", "{}\n"),
    "paragraph": lambda count: [delta.replace("\n\n", " ") for delta in prose(count)],
}


def _cycle(count, *forms):
    return [forms[n % len(forms)].format(f"r1w{n}") for n in range(count)]


async def _cost(rig, pieces, per_delta, replies):
    """CPU seconds and writes for each reply."""
    deltas = ["".join(pieces[at : at + per_delta]) for at in range(0, len(pieces), per_delta)]
    before = rig.cpu_s
    exchanges = await rig.ask_many(replies, LANES, deltas, DELTA_S)
    spent = rig.cpu_s - before
    rig.forget()
    return spent / replies, sum(len(exchange.written_at) for exchange in exchanges) / replies


async def measure(quick):
    # Words in the short reply, and in a delta. The larger size shows what a fixed cost per reply would hide.
    sizes = [(80, 1)] if quick else [(400, 1), (4000, 10)]
    # The limit on a reply's length is lifted, so that all of the text is rendered.
    channel = AMPLE_BUDGET | {"draft_update_interval_ms": DRAFT_MS, "max_reply_chars": 10**7}
    async with running(Telegram(), channel=channel) as rig:
        for shape in SHAPES.values():
            await _cost(rig, shape(1000), 20, LANES)
        for size, per_delta in sizes:
            for name, shape in SHAPES.items():
                short_s, short_writes = await _cost(rig, shape(size), per_delta, 10 * LANES)
                long_s, long_writes = await _cost(rig, shape(10 * size), per_delta, LANES)
                note = f"{short_s * 1000:.0f} to {long_s * 1000:.0f} ms, {short_writes:.0f} to {long_writes:.0f} writes"
                yield Figure(f"CPU, {name}, {size:,} to {10 * size:,} words", long_s / short_s, "x", 12, note)
        yield rig.faults()

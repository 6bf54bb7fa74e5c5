"""Indexing and searching 1,000 and 10,000 documents in a real daemon, beside bm25s in this process."""

import itertools
import random
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from config.schema.root import Settings
from gateway.knowledge import tools
from gateway.knowledge.library import open_folder
from gateway.knowledge.passages import passages_of
from gateway.readers.readers import Readers
from tests.bench.figures import Figure
from tests.bench.indexing import indexed
from tests.daemon import Daemon, until
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import Place
from tests.fakes.telegram import FakeTelegram

WORDS, QUERIES = 500, 200
"""In a document, and for each size."""
LETTERS, WEIGHTS = (
    "etaoinshrdlcumwfgypbvk",
    [127, 91, 82, 75, 70, 67, 63, 61, 60, 43, 40, 28, 28, 24, 24, 22, 20, 20, 19, 15, 10, 8],
)


def documents(count, rng):
    """Words follow Zipf's law and have English letters, and the common ones are short."""
    words = ["".join(rng.choices(LETTERS, WEIGHTS, k=len(str(rank)) + rng.randint(1, 4))) for rank in range(50_000)]
    shares = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for _ in range(count):
        paragraphs = (" ".join(rng.choices(words, cum_weights=shares, k=WORDS // 5)) + "." for _ in range(5))
        yield "\n\n".join(paragraphs)


def times_ms(search, queries):
    def one(query):
        began_at = time.thread_time()
        search(query)
        return (time.thread_time() - began_at) * 1000

    return sorted(map(one, queries))


async def in_daemon(home, queries, count):
    """Its CPU time until all is indexed, its peak memory and its workers'. With a count of 0 it has no `knowledge`."""
    async with FakeModel() as model, FakeTelegram() as telegram:
        config = {"providers": {"main": model.config()}, "channels": {"bot": telegram.config() | {"allow_from": ["*"]}}}
        agent = {"provider": "main", "tools": ["current_time"], "knowledge": ["docs"] * bool(count)}
        knowledge = {"docs": {"path": str(home / "docs")}} if count else {}
        daemon = Daemon(home, config | {"agents": {"default": agent}, "knowledge": knowledge, "storage": storage(home)})
        await daemon.start(telegram)
        process, samples, beside = psutil.Process(daemon.process.pid), [], [0]
        own = process.cmdline()

        def sample():
            samples.append(process.memory_info().rss / 2**20)
            with suppress(psutil.NoSuchProcess):
                beside.append(
                    sum(child.memory_info().rss for child in process.children() if child.cmdline() != own) / 2**20
                )

        def is_answered():
            sample()
            return any("Done." in shown.text and not shown.buttons for shown in telegram.messages(Place(1)))

        def cpu_s():
            return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))

        try:
            before_s = cpu_s()
            if count:
                await indexed(home, count, meanwhile=sample)
            spent_s = cpu_s() - before_s
            calls = [
                ("knowledge_search", {"query": query}) if count else ("current_time", {}) for query in queries[:40]
            ]
            model.script = [Answer(calls=calls[start : start + 5]) for start in range(0, len(calls), 5)] + [
                Answer(["Done."])
            ]
            await telegram.say("Look it up.", Place(1, False), user=1)
            await until(is_answered)
            changed_at = time.monotonic()
            if count:
                (home / "docs/new.md").write_text("A new rule.")
                await indexed(home, count + 1)
            found_s = time.monotonic() - changed_at
            is_loaded = any("tantivy" in each.path for each in process.memory_maps())
        finally:
            await daemon.stop()
    return spent_s, max(samples), max(beside), found_s, is_loaded


def storage(home):
    return {"url": f"sqlite:///{home}/bench.db"}


async def own_searches(home, queries):
    """On the index that the daemon has left."""
    settings = Settings(knowledge={"docs": {"path": home / "docs"}}, storage=storage(home))
    folder = open_folder("docs", settings, Readers(lambda: settings))
    await folder.step()
    return times_ms(lambda query: tools.search([folder], query), queries)


def peer(texts, queries):
    import bm25s

    began_at = time.process_time()
    index = bm25s.BM25()
    passages = [passage.text for text in texts for passage in passages_of(text)]
    index.index(bm25s.tokenize(passages, show_progress=False), show_progress=False)
    spent_s = time.process_time() - began_at
    return spent_s, times_ms(
        lambda query: index.retrieve(bm25s.tokenize(query, show_progress=False), k=8, show_progress=False), queries
    )


async def measure(quick):
    rng, costs = random.Random(1), []
    with tempfile.TemporaryDirectory() as home:
        _, plain_mb, _, _, is_loaded = await in_daemon(Path(home), ["now"] * 40, 0)
    yield Figure("index libraries loaded without knowledge", int(is_loaded), at_most=0)
    for count in (100, 300) if quick else (1000, 10_000):
        texts = list(documents(count, rng))
        queries = [" ".join(rng.choice(texts).split()[20:30]) for _ in range(QUERIES)]
        with tempfile.TemporaryDirectory() as name:
            (folder := (home := Path(name)) / "docs").mkdir()
            for number, text in enumerate(texts):
                (folder / f"{number}.md").write_text(text)
            spent_s, peak_mb, beside_mb, found_s, _ = await in_daemon(home, queries, count)
            ours = await own_searches(home, queries)
        peer_s, theirs = peer(texts, queries)
        size_mb = sum(map(len, texts)) / 1e6
        costs.append(spent_s / size_mb)
        note = f"{size_mb:.1f} MB; bm25s, given the text in memory: {peer_s:.1f} s"
        yield Figure(f"{count:,} documents: CPU to read and index", spent_s, "s", note=note)
        note = f"median {statistics.median(ours):.1f}; bm25s: {theirs[QUERIES * 99 // 100]:.1f}"
        yield Figure(
            f"{count:,} documents: CPU of a search, 99th percentile", ours[QUERIES * 99 // 100], "ms", 20, note
        )
        yield Figure(
            f"{count:,} documents: growth of the daemon at its peak",
            peak_mb - plain_mb,
            "MB",
            60,
            f"while it indexes, its workers take up to {beside_mb:.0f} MB",
        )
        yield Figure(f"{count:,} documents: a new file is found after", found_s, "s", 10)
    yield Figure("CPU for each MB, the larger folder against the smaller", 100 * costs[1] / costs[0], "%", 110)

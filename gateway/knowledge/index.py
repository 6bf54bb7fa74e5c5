"""One folder's passages on disk, in a tantivy index. Every function here blocks, so it is called in a thread.

The index is a cache. It holds each file's stamp with its passages, so a kill loses only the batch that was being
written. Any number of processes may share it, such as the gateway and `draftwire search`: they take turns to write.
"""

import fcntl
import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import tantivy
from tantivy import Occur, Query

from gateway.knowledge.files import Stamp
from gateway.knowledge.passages import Hit
from gateway.knowledge.terms import terms_in

FORMAT = 2
"""Raise it when the terms, the passages or the fields change."""
WRITE_TIMEOUT_S = 600
MAX_QUERY_CHARS = 1000
MAX_QUERY_TERMS = 48
"""The rarest are kept. The common ones say least and cost most."""
_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("path", tokenizer_name="raw", index_option="basic")
    .add_integer_field("number", indexed=True)
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_bytes_field("stored", stored=True)
    .build()
)


class Contents(NamedTuple):
    """What the readers made of a file. It has no text if the file is an image or a recording."""

    stamp: Stamp
    text: str = ""
    notes: str = ""
    """What of the file is missing from the text."""


class Entry(NamedTuple):
    stamp: Stamp
    notes: str


class Index:
    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self._directory = directory
        self._entries: dict[str, Entry] = {}
        self._seen = b""
        """The list of segments for which `_entries` holds."""

    def entries(self) -> Mapping[str, Entry]:
        """The files that it holds, by their paths. It takes up what other processes have written."""
        if not self._seen or self._segments() != self._seen:
            with self._locked():
                self._catch_up()
        return self._entries

    def update(self, files: Mapping[str, Contents | None]) -> None:
        """Replaces these files at one stroke. None removes one."""
        lines = b"\n".join(json.dumps(each, ensure_ascii=False).encode(errors="replace") for each in files.items())
        command = (sys.executable, "-P", "-m", "gateway.knowledge.writer", self._directory)
        with self._locked() as lock:
            self._catch_up()
            # The writer inherits the lock, so that nobody else writes while it outlives a gateway that was killed.
            ended = subprocess.run(
                command,
                input=lines,
                capture_output=True,
                timeout=WRITE_TIMEOUT_S,
                pass_fds=[lock],
                start_new_session=True,
            )
            if ended.returncode:
                last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise OSError(last_line or f"the process that writes it ended with status {ended.returncode}")
            kept = {path: entry for path, entry in self._entries.items() if path not in files}
            self._entries = kept | {path: Entry(each.stamp, each.notes) for path, each in files.items() if each}
            self._seen = self._segments()

    def searcher(self) -> tantivy.Searcher:
        """One for each use. A searcher that was kept would in time have the whole index mapped into memory."""
        return open_index(self._directory).searcher()

    def passages(self, path: str, first: int, count: int) -> list[Hit]:
        numbers = Query.term_set_query(_SCHEMA, "number", list(range(first, first + count)))
        query = Query.term_query(_SCHEMA, "path", path).and_must_match(numbers)
        hits = (Hit(self.name, *stored) for _, stored in _find(self.searcher(), query, count))
        return sorted(hits, key=lambda hit: hit.number)

    def _catch_up(self) -> None:
        if self._seen and self._segments() == self._seen:
            return
        # Another release's readers may read the same file better.
        made_by, marker = f"{FORMAT} {version('draftwire')}", self._directory / "made-by"
        try:
            if marker.read_text() != made_by:
                raise ValueError("it was made by another release")
            entries = self._stored_entries()
        except (FileNotFoundError, ValueError):
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory.mkdir(mode=0o700)
            marker.write_text(made_by)
            entries = self._stored_entries()
        self._entries = entries
        self._seen = self._segments()

    def _stored_entries(self) -> dict[str, Entry]:
        searcher = self.searcher()
        files = _find(searcher, Query.term_query(_SCHEMA, "number", 0), max(1, searcher.doc_freq("number", 0)))
        return {path: Entry(Stamp(*stamp), notes) for _, (path, stamp, notes) in files}

    def _segments(self) -> bytes:
        try:
            return (self._directory / "meta.json").read_bytes()
        except FileNotFoundError:
            return b""

    @contextmanager
    def _locked(self) -> Iterator[int]:
        cache = self._directory.parent
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        # In a shared temporary folder, another user could have made it first. Only its owner can do this.
        cache.chmod(0o700)
        with self._directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock.fileno()


def open_index(directory: Path) -> tantivy.Index:
    """Makes an empty one if there is none."""
    index = tantivy.Index(_SCHEMA, str(directory))
    index.config_reader("manual")
    return index


def search(indexes: Sequence[Index], query: str, count: int) -> list[Hit]:
    """The best passages of all the indexes. Rarity is counted over them all, so that their scores can be compared."""
    searchers = {index.name: index.searcher() for index in indexes}
    total = sum(searcher.num_docs for searcher in searchers.values())
    weights = {}
    for term in dict.fromkeys(terms_in(query[:MAX_QUERY_CHARS]).split()):
        if found := sum(searcher.doc_freq("terms", term) for searcher in searchers.values()):
            weights[term] = _rarity(found, total)
    rarest = dict(sorted(weights.items(), key=lambda each: -each[1])[:MAX_QUERY_TERMS])
    scored = [
        (score, Hit(name, *stored))
        for name, searcher in searchers.items()
        for score, stored in _find(searcher, _weighted(rarest, searcher), count)
    ]
    return [hit for _, hit in sorted(scored, key=lambda each: -each[0])[:count]]


def _weighted(weights: Mapping[str, float], searcher: tantivy.Searcher) -> Query:
    """Scores by BM25, with each term's weight in place of its rarity in this one index."""
    clauses = []
    for term, weight in weights.items():
        if found := searcher.doc_freq("terms", term):
            query = Query.term_query(_SCHEMA, "terms", term, "freq")
            clauses.append((Occur.Should, Query.boost_query(query, weight / _rarity(found, searcher.num_docs))))
    return Query.boolean_query(clauses)


def _find(searcher: tantivy.Searcher, query: Query, count: int) -> Iterator[tuple[float, list[Any]]]:
    """The best documents' scores, and what is stored with them."""
    for score, address in searcher.search(query, count, count=False).hits:
        yield score, json.loads(searcher.doc(address)["stored"][0])


def _rarity(found: int, total: int) -> float:
    """BM25's inverse document frequency. `found` includes deleted passages until they are merged away."""
    return math.log(1 + (max(0, total - found) + 0.5) / (found + 0.5))

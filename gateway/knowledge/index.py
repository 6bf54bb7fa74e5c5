"""One folder's passages on disk, in a tantivy index. Every function here blocks, so it is called in a thread.

The index is a cache. It holds each file's stamp with its passages, so a kill loses only the batch that was being
written. Any number of processes may share it, such as the gateway and `draftwire search`: they take turns to write.
"""

import fcntl
import json
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import tantivy
from tantivy import Occur, Query

from gateway.knowledge.files import Stamp
from gateway.knowledge.passages import Hit, passages_of
from gateway.knowledge.terms import terms_in

FORMAT = 1
"""Raise it when the terms, the passages or the fields change."""
WRITER_BYTES = 15_000_000
"""The least that tantivy accepts."""
MAX_QUERY_CHARS = 1000
MAX_QUERY_TERMS = 48
"""The rarest are kept. The common ones say least and cost most."""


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
        self._schema = _schema()
        self.searcher: tantivy.Searcher = tantivy.Index(self._schema).searcher()

    def entries(self) -> Mapping[str, Entry]:
        """The files that it holds, by their paths. It takes up what other processes have written."""
        if not self._seen or self._segments() != self._seen:
            with self._locked():
                self._catch_up()
        return self._entries

    def update(self, files: Mapping[str, Contents | None]) -> None:
        """Replaces these files at one stroke. None removes one."""
        with self._locked():
            self._catch_up()
            with self._open().writer(WRITER_BYTES, 1) as writer:
                for path, contents in files.items():
                    writer.delete_documents_by_term("path", path)
                    for document in _documents(path, contents) if contents else ():
                        writer.add_document(document)
            kept = {path: entry for path, entry in self._entries.items() if path not in files}
            self._publish(kept | {path: Entry(each.stamp, each.notes) for path, each in files.items() if each})

    def passages(self, path: str, first: int, count: int) -> list[Hit]:
        numbers = Query.term_set_query(self._schema, "number", list(range(first, first + count)))
        query = Query.term_query(self._schema, "path", path).and_must_match(numbers)
        return sorted((hit for _, hit in self._find(query, count)), key=lambda hit: hit.number)

    def best(self, weights: Mapping[str, float], count: int) -> list[tuple[float, Hit]]:
        """The passages that have these terms, scored by BM25 with each term's weight in place of its rarity here."""
        schema, searcher = self._schema, self.searcher
        clauses = []
        for term, weight in weights.items():
            if found := searcher.doc_freq("terms", term):
                query = Query.term_query(schema, "terms", term, "freq")
                clauses.append((Occur.Should, Query.boost_query(query, weight / _rarity(found, searcher.num_docs))))
        return self._find(Query.boolean_query(clauses), count)

    def _find(self, query: Query, count: int) -> list[tuple[float, Hit]]:
        searcher = self.searcher
        found = []
        for score, address in searcher.search(query, count, count=False).hits:
            found.append((score, Hit(self.name, *json.loads(searcher.doc(address)["stored"][0]))))
        return found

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
        self._publish(entries)

    def _stored_entries(self) -> dict[str, Entry]:
        searcher = self._open().searcher()
        entries = {}
        query = Query.term_query(self._schema, "number", 0)
        for _, address in searcher.search(query, max(1, searcher.doc_freq("number", 0)), count=False).hits:
            path, stamp, notes = json.loads(searcher.doc(address)["stored"][0])
            entries[path] = Entry(Stamp(*stamp), notes)
        return entries

    def _publish(self, entries: dict[str, Entry]) -> None:
        # Opening it afresh gives back the pages of the files that were mapped into memory for writing or listing.
        self.searcher = self._open().searcher()
        self._entries = entries
        self._seen = self._segments()

    def _open(self) -> tantivy.Index:
        index = tantivy.Index(self._schema, str(self._directory))
        index.config_reader("manual")
        return index

    def _segments(self) -> bytes:
        try:
            return (self._directory / "meta.json").read_bytes()
        except FileNotFoundError:
            return b""

    @contextmanager
    def _locked(self) -> Iterator[None]:
        cache = self._directory.parent
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        # In a shared temporary folder, another user could have made it first. Only its owner can do this.
        cache.chmod(0o700)
        with self._directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def search(indexes: Sequence[Index], query: str, count: int) -> list[Hit]:
    """The best passages of all the indexes. Rarity is counted over them all, so that their scores can be compared."""
    searchers = [index.searcher for index in indexes]
    total = sum(searcher.num_docs for searcher in searchers)
    weights = {}
    for term in dict.fromkeys(terms_in(query[:MAX_QUERY_CHARS]).split()):
        if found := sum(searcher.doc_freq("terms", term) for searcher in searchers):
            weights[term] = _rarity(found, total)
    rarest = dict(sorted(weights.items(), key=lambda each: -each[1])[:MAX_QUERY_TERMS])
    scored = [each for index in indexes for each in index.best(rarest, count)]
    return [hit for _, hit in sorted(scored, key=lambda each: -each[0])[:count]]


def _rarity(found: int, total: int) -> float:
    """BM25's inverse document frequency. `found` includes deleted passages until they are merged away."""
    return math.log(1 + (max(0, total - found) + 0.5) / (found + 0.5))


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("path", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("number", indexed=True)
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    builder.add_bytes_field("stored", stored=True)
    return builder.build()


def _documents(path: str, contents: Contents) -> Iterator[tantivy.Document]:
    """Number 0 stands for the file itself."""
    yield _document(path, 0, "", [path, contents.stamp, contents.notes])
    name = PurePosixPath(path)
    passages = passages_of(contents.text, is_table=name.suffix.lower() in (".csv", ".tsv"))
    for number, (place, text) in enumerate(passages, 1):
        terms = terms_in(f"{name.parent} {name.stem} {place} {text}")
        yield _document(path, number, terms, [path, number, place, text])


def _document(path: str, number: int, terms: str, stored: list[object]) -> tantivy.Document:
    document = tantivy.Document()
    document.add_text("path", path)
    document.add_integer("number", number)
    document.add_text("terms", terms)
    document.add_bytes("stored", json.dumps(stored, ensure_ascii=False).encode(errors="replace"))
    return document

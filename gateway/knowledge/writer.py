"""The process that writes one batch of files into an index. `Index.update` starts it, and holds the lock meanwhile.

Writing takes much memory, which a process gives back when it ends, and it must not take turns with the event loop.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import tantivy

from gateway.knowledge.index import Contents, open_index
from gateway.knowledge.passages import passages_of
from gateway.knowledge.terms import terms_in

WRITER_BYTES = 15_000_000
"""The least that tantivy accepts."""


def main(directory: Path) -> None:
    """Each line of its input is a path with the file's contents, or with null if the file is to be removed."""
    os.nice(5)
    with open_index(directory).writer(WRITER_BYTES, 1) as writer:
        for line in sys.stdin.buffer:
            path, contents = json.loads(line)
            writer.delete_documents_by_term("path", path)
            for document in _documents(path, Contents(*contents)) if contents else ():
                writer.add_document(document)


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


if __name__ == "__main__":
    main(Path(sys.argv[1]))

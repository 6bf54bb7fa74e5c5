"""A worker process's side of the exchange that `workers` describes."""

import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from channels.files import File
from config.language import Language, english, speaking, tr
from gateway.freed_memory import return_freed_memory, sweep
from gateway.readers.reading import Reading, ReadRequest, Unreadable


def serve(read: Callable[..., Reading]) -> None:
    """Reads one file after another, until the gateway closes the pipe or dies."""
    # When the machine runs out of memory, Linux should kill this process and spare the gateway.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return_freed_memory()
    # Responses get a descriptor of their own, so that a library which prints cannot corrupt them.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while line := sys.stdin.buffer.readline():
        header = json.loads(line)
        _limit_memory(header["max_bytes"])
        # The gateway enforces the time limit. The alarm ends a stuck process whose gateway was killed.
        signal.alarm(int(header["timeout_s"]) + 5)
        with speaking(Language(**header["language"])):
            _respond(responses, _outcome(read, header))
        signal.alarm(0)
        sweep()


def _outcome(read: Callable[..., Reading], header: dict[str, Any]) -> Reading | Unreadable:
    file = File(header["name"], sys.stdin.buffer.read(header["size"]), header["kind"])
    try:
        return read(ReadRequest(file, header["max_chars"], header["takes_images"]), **header["options"])
    except Unreadable as error:
        return Unreadable(str(error), error.cause)
    except MemoryError:
        limit = header["max_bytes"] and header["max_bytes"] // 1_000_000
        why = (
            tr(
                "{name} is too large: reading it needs too much memory. The limit is {limit} MB.",
                name=file.name,
                limit=limit,
            )
            if limit
            else tr("{name} is too large: reading it needs too much memory.", name=file.name)
        )
        return Unreadable(why, "MemoryError")
    except Exception as error:
        # Parsers raise errors of every type on bad input, and their messages may quote it.
        return Unreadable(tr("{name} could not be read: it seems to be damaged.", name=file.name), type(error).__name__)


def _respond(responses: BinaryIO, outcome: Reading | Unreadable) -> None:
    header: dict[str, object]
    if isinstance(outcome, Unreadable):
        header, images = {"unreadable": (str(outcome), english(str(outcome))), "cause": outcome.cause}, []
    else:
        images = list(outcome.images)
        sizes = [(image.name, image.media_type, len(image.content)) for image in images]
        notes = [(note, english(note)) for note in outcome.notes]
        # PostgreSQL stores no NUL characters.
        header = {"text": outcome.text.replace("\0", ""), "notes": notes, "images": sizes}
    responses.write(json.dumps(header, ensure_ascii=False).encode(errors="replace") + b"\n")
    responses.writelines(image.content for image in images)
    responses.flush()


def _limit_memory(max_bytes: int | None) -> None:
    if max_bytes:
        # This fails where a lower limit is already set. Only Linux counts all of a process's allocations as data.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))

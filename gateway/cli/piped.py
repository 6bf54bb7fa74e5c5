"""Reads standard input as it comes, and keeps the text that a terminal would show of it, within a limit."""

import codecs
import os
import re
import threading
from collections.abc import Iterator

from w3lib.encoding import read_bom

from gateway.http.api.limits import MAX_TEXT_CHARS

KEPT_AT_EACH_END = MAX_TEXT_CHARS // 2 - 100
MAX_LINE_CHARS = 20_000
"""A longer line is kept in parts, so that each read costs little."""
CHUNK_BYTES = 65_536
_CONTROLS = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\a\x1b\n]*(?:\a|\x1b\\)?|[ -/]*[0-~])?|[\0-\x08\x0b\x0c\x0e-\x1f]"
)


class PipedText:
    """Of more text than a message takes it keeps the beginning and the end, which is where a log tells its outcome."""

    def __init__(self) -> None:
        self.left_out = 0
        self._head = self._tail = self._line = ""
        self._lock = threading.Lock()

    @property
    def text(self) -> str:
        with self._lock:
            tail = self._tail + _as_shown(self._line)
            left_out = self.left_out + max(0, len(tail) - KEPT_AT_EACH_END)
            gap = f"\n[… {left_out:,} characters left out …]\n" if left_out else ""
            return (self._head + gap + tail[-KEPT_AT_EACH_END:]).strip("\n")

    def warnings(self) -> Iterator[str]:
        text = self.text
        if self.left_out:
            yield "the input is too long for one message, so its middle is left out"
        if "\ufffd" in text:
            yield "the input is not all UTF-8, so some characters show as \ufffd; convert it with iconv"

    def read_all(self, descriptor: int) -> None:
        """Blocks until the input ends. It never waits for the chat, so the command before the pipe is not slowed."""
        chunk = os.read(descriptor, CHUNK_BYTES)
        decoder = codecs.getincrementaldecoder(read_bom(chunk)[0] or "utf-8")(errors="replace")
        while chunk:
            self.add(decoder.decode(chunk))
            chunk = os.read(descriptor, CHUNK_BYTES)
        self.add(decoder.decode(b"", final=True))

    def add(self, text: str) -> None:
        with self._lock:
            *lines, line = (self._line + text.replace("\ufeff", "")).split("\n")
            done = "".join(f"{_as_shown(each)}\n" for each in lines)
            # Of a progress bar that keeps redrawing its line, only the last drawing is needed.
            line = line[line.rstrip("\r").rfind("\r") + 1 :]
            if len(line) > MAX_LINE_CHARS:
                done, line = done + _as_shown(line), ""
            room = KEPT_AT_EACH_END - len(self._head)
            tail = self._tail + done[room:]
            self.left_out += max(0, len(tail) - KEPT_AT_EACH_END)
            self._head = self._head + done[:room]
            self._tail = tail[-KEPT_AT_EACH_END:]
            self._line = line


def _as_shown(line: str) -> str:
    """Without colours, and without what a carriage return has overwritten."""
    return _CONTROLS.sub("", line).rstrip("\r").rpartition("\r")[2]

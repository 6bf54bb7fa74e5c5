"""Cuts a response body into JSON payloads: server-sent events, or one object a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from providers.errors import ProviderError

MAX_PAYLOAD_BYTES = 8 * 2**20
_FIRST_HALF_ENDS_A_STRING = re.compile('[\ud800-\udbff](?=")')
_SECOND_HALF_BEGINS_A_STRING = re.compile('(?<=")[\udc00-\udfff]')
DONE = object()
"""Stands for `data: [DONE]`."""


def parse(data: bytes | bytearray) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(_normalised(data).encode(errors="replace"))


def _normalised(data: bytes | bytearray) -> str:
    """Reads JSON leniently and writes it again, so that a broken character costs only itself and not the reply."""
    return json.dumps(json.loads(data.decode(errors="replace"), strict=False), ensure_ascii=False)


def check_size(size: int) -> None:
    if size > MAX_PAYLOAD_BYTES:
        raise ProviderError("too_large", f"The server sent over {MAX_PAYLOAD_BYTES >> 20} MiB in one piece")


class JsonLines:
    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_cr = False
        self._first_half = ""

    @property
    def unfinished_bytes(self) -> int:
        return len(self._rest)

    def feed(self, chunk: bytes) -> Iterator[Any]:
        return (self._parse(line) for line in self._lines(chunk) if line.strip())

    def _parse(self, data: bytes | bytearray) -> Any:
        """Some servers cut an emoji between its two surrogates. The first is then moved to the next payload."""
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            text = _SECOND_HALF_BEGINS_A_STRING.sub(lambda second: self._first_half + second[0], _normalised(data))
        first = _FIRST_HALF_ENDS_A_STRING.search(text)
        self._first_half = first[0] if first else ""
        text = _FIRST_HALF_ENDS_A_STRING.sub("", text)
        # A trip through UTF-16 joins the halves that are now side by side.
        whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return orjson.loads(whole.encode(errors="replace"))

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        ending = chunk[-1:]
        self._after_cr = ending == b"\r"
        lines = chunk.splitlines()
        unfinished = b"" if ending in b"\r\n" else lines.pop()
        if self._rest and lines:
            check_size(len(self._rest) + len(lines[0]))
            lines[0] = bytes(self._rest + lines[0])
            self._rest.clear()
        if unfinished:
            self._rest += unfinished
            check_size(len(self._rest))
        return lines


class ServerSentEvents(JsonLines):
    """A `data` line that is whole JSON is passed on at once. Others are joined up to the blank line."""

    def __init__(self) -> None:
        super().__init__()
        self._data = bytearray()
        self._is_error = False

    @property
    def unfinished_bytes(self) -> int:
        return len(self._rest) + len(self._data)

    def feed(self, chunk: bytes) -> Iterator[Any]:
        for line in self._lines(chunk):
            if not line:
                if self._data:
                    yield from self._joined()
                self._is_error = False
                continue
            field, _, value = line.partition(b":")
            if field != b"data":
                field = field.removeprefix(b"\xef\xbb\xbf")
                if field == b"event":
                    self._is_error = value.strip() == b"error"
                elif field == b"error":  # llama.cpp
                    self._is_error, field = True, b"data"
                if field != b"data":
                    continue
            if not self._data:
                try:
                    payload = orjson.loads(value)
                except orjson.JSONDecodeError:
                    if value.strip() == b"[DONE]":
                        yield DONE
                        continue
                else:
                    if self._is_error:
                        yield _as_error(payload)
                    elif payload:
                        yield payload
                    continue
            self._data += value.removeprefix(b" ") + b"\n"
            check_size(len(self._data))

    def _joined(self) -> Iterator[Any]:
        data, self._data = self._data.strip(), bytearray()
        if data.startswith(b"{"):
            yield _as_error(parse(data)) if self._is_error else self._parse(data)
        elif self._is_error:
            yield _as_error(data.decode(errors="replace"))


def _as_error(payload: Any) -> Any:
    return payload if isinstance(payload, dict) and payload.get("error") else {"error": payload or "an error"}

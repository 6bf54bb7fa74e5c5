"""Turns the result of an MCP call into a tool's output. Nothing that a result links to is fetched."""

import json
import mimetypes
from binascii import a2b_base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import StringIO
from pathlib import PurePosixPath
from urllib.parse import unquote

from mcp import types

from channels.files import File
from gateway.tools.errors import ToolError
from gateway.tools.output import Document, Part
from providers.messages import ImageContent

MIN_REPEAT_CHARS = 200
"""A shorter value is left where it stands, since it may match by chance."""
MAX_TEXT_CHARS = 1_000_000
"""The gate cuts a result far sooner, but first joins its texts, where one emoji makes them all four times as large."""


def output_of(result: types.CallToolResult, *, send_files: bool, redact: Callable[[str], str]) -> list[Part]:
    """Raises `ToolError` if the result is an error."""
    parts: list[Part] = []
    for block in result.content:
        audience = block.annotations.audience if block.annotations else None
        # A resource is often a file that the tool only read, such as source code with a password in it.
        for_chat = send_files and ("user" in audience if audience else not isinstance(block, types.EmbeddedResource))
        try:
            parts += _parts_of(block, for_chat, redact)
        except ValueError:
            parts.append(f"[The {block.type} content was left out, because it is not valid base64.]")
    structured = result.structured_content
    has_room = _length_of(parts) <= MAX_TEXT_CHARS
    if structured is not None and has_room and not _is_repeated(structured, result.content):
        payloads = {payload for block in result.content if len(payload := _payload_of(block)) >= MIN_REPEAT_CHARS}
        parts.append(_start_of_json(_without(payloads, structured)))
    parts = list(_shortened([redact(part) if isinstance(part, str) else part for part in parts]))
    if result.is_error:
        raise ToolError("\n\n".join(part for part in parts if isinstance(part, str)))
    return parts


def _length_of(parts: Sequence[Part]) -> int:
    return sum(len(part) for part in parts if isinstance(part, str))


def _shortened(parts: Sequence[Part]) -> Iterator[Part]:
    room = MAX_TEXT_CHARS
    if _length_of(parts) > room:
        yield f"[The result is longer than the limit of {room:,} characters. This is its start.]"
    for part in parts:
        if not isinstance(part, str):
            yield part
        elif room > 0:
            yield part[:room]
            room -= len(part)


def _start_of_json(value: object) -> str:
    """All of it, or somewhat more than `MAX_TEXT_CHARS`."""
    text = StringIO()
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(value):
        text.write(piece[: 2 * MAX_TEXT_CHARS])
        if text.tell() > MAX_TEXT_CHARS:
            break
    return text.getvalue()


def _parts_of(block: types.ContentBlock, for_chat: bool, redact: Callable[[str], str]) -> Iterator[Part]:
    if isinstance(block, types.TextContent):
        yield block.text
    elif isinstance(block, types.ResourceLink):
        yield f"{block.name}: {block.uri}"
    elif not isinstance(block, types.EmbeddedResource):
        yield from _binary(block.type, block.data, block.mime_type, for_chat, redact)
    elif isinstance(resource := block.resource, types.BlobResourceContents):
        yield from _binary(_last_segment(resource.uri), resource.blob, resource.mime_type or "", for_chat, redact)
    else:
        yield resource.text
        if for_chat:
            media_type = resource.mime_type or ""
            name = _with_extension(_last_segment(resource.uri), media_type or "text/plain")
            yield File(name, redact(resource.text), media_type)


def _binary(name: str, data: str, media_type: str, for_chat: bool, redact: Callable[[str], str]) -> Iterator[Part]:
    # A blob may be text. Latin-1 maps each byte to one character and back, so all other bytes stay as they are.
    content = redact(a2b_base64(data).decode("latin-1")).encode("latin-1")
    file = File(_with_extension(name, media_type), content, media_type)
    if for_chat:
        yield file
    if not file.media_type.startswith(("image/", "audio/", "video/")):
        yield Document(file)
    elif not for_chat:
        is_image = file.media_type.startswith("image/")
        yield ImageContent(data, file.media_type) if is_image else f"[The file {file.name} was left out.]"


def _last_segment(uri: str) -> str:
    path = uri.partition("?")[0].partition("#")[0]
    return unquote(path.rstrip("/").rpartition("/")[2])


def _with_extension(name: str, media_type: str) -> str:
    if PurePosixPath(name).suffix:
        return name
    kind = media_type.partition(";")[0].strip()
    subtype = kind.partition("/")[2]
    # Python does not know every common type. It lacks audio/wav, for example.
    return name + (mimetypes.guess_extension(kind) or (f".{subtype}" if subtype.isalnum() else ""))


def _payload_of(block: types.ContentBlock) -> str:
    """Its text, or its base64."""
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    return next((getattr(holder, name) for name in ("text", "data", "blob") if hasattr(holder, name)), "")


def _is_repeated(structured: object, blocks: Sequence[types.ContentBlock]) -> bool:
    """Servers are advised to repeat structured content as text, and the model need not read it twice."""
    texts = [block.text for block in blocks if isinstance(block, types.TextContent)]
    values: list[object] = []
    for text in texts:
        with suppress(ValueError, RecursionError):
            values.append(json.loads(text))
    if structured in values:
        return True
    # What is not an object is wrapped in one, and the Python SDK gives each item of a list a text of its own.
    if not (blocks and isinstance(structured, dict) and len(structured) == 1):
        return False
    [(key, wrapped)] = structured.items()
    dumps = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
    lists = [each for each in (texts, values, dumps) if each]
    # Beside a bare number, any other key says what the number means.
    return wrapped in (*texts, *lists) or (key in ("result", "content") and wrapped in values)


def _without(payloads: set[str], value: object) -> object:
    if isinstance(value, dict):
        return {key: _without(payloads, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without(payloads, each) for each in value]
    return "[as above]" if isinstance(value, str) and value in payloads else value

"""What requests and answers hold. The same classes check the requests and describe them in the OpenAPI document."""

import base64
import codecs
import json
from typing import Annotated, Any, Literal, TypeVar

from aiohttp import web
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from channels.files import File
from config.mistakes import suggestion
from gateway.footprint import Footprint
from gateway.http.api.limits import MAX_BODY_BYTES, MAX_FILE_BYTES, MAX_FILES, MAX_MENTIONS, MAX_TEXT_CHARS
from gateway.store.api_messages import State
from gateway.tools.files import checked

B = TypeVar("B", bound=BaseModel)
BODY_COPIES = 4
"""A body is parsed into text, its strings, and the files or the rows that are made of those."""
VALUE_BYTES = 150
"""What one parsed value takes beside its text."""
PIECE_BYTES = 2**16
PLAIN_WORDS = {
    "missing": "is required",
    "string_type": "must be a string",
    "string_unicode": "holds half of a surrogate pair",
    "string_too_short": "is empty",
    "string_too_long": "is longer than the limit of {max_length:,} characters",
    "too_long": "has more than the limit of {max_length} items",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "model_type": "must be an object",
    "literal_error": "must be {expected}",
}


class ApiError(Exception):
    """How the API says no."""

    def __init__(self, status: int, why: str, field: str | None = None, headers: dict[str, str] | None = None) -> None:
        """`why` goes on from the name of the `field`, if there is one."""
        super().__init__(f"`{field}` {why}" if field else why)
        self.status = status
        self.field = field
        self.headers = headers

    def response(self) -> web.Response:
        return web.json_response({"error": str(self), "field": self.field}, status=self.status, headers=self.headers)


def try_later(status: int, why: str, seconds: int) -> ApiError:
    return ApiError(status, why, headers={"Retry-After": str(seconds)})


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


_ID = Annotated[str, Field(max_length=255)]
Id = Annotated[_ID, BeforeValidator(_number_as_text, json_schema_input_type=_ID | int)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS)]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True)


class Upload(StrictModel):
    name: str = Field(min_length=1, max_length=255)
    content: str = Field(min_length=1, json_schema_extra={"contentEncoding": "base64"})
    """The file's bytes as base64."""
    media_type: str = Field("", max_length=255)
    """It is guessed from the name if it is left out."""


class NewMessage(StrictModel):
    channel: str = Field(max_length=255)
    """The channel's name in the configuration."""
    chat: Id
    """The platform's id of the chat."""
    thread: Id | None = None
    """The platform's id of a thread or topic in that chat."""
    text: Text | None = None
    """What to post."""
    prompt: Text | None = None
    """In place of `text`: a question for the chat's agent, whose answer is posted."""
    format: Literal["markdown", "code"] = "markdown"
    """How `text` is shown. `code` shows it as it is, in a code block."""
    final: bool = True
    """With false the message stays open, and its text can be replaced."""
    files: list[Upload] = Field(default_factory=list, max_length=MAX_FILES)
    """They are posted after a final `text`, or read by the agent along with a `prompt`."""
    mentions: list[Id] = Field(default_factory=list, max_length=MAX_MENTIONS)
    """The ids of the people to notify. The client needs `allow_mentions`."""

    def check(self) -> None:
        """The rules that span several fields."""
        if self.prompt is None:
            if not (self.text or "").strip() and self.final and not self.files:
                raise ApiError(400, "is empty; give a `text`, a `prompt` or `files`", "text")
        elif self.text is not None:
            raise ApiError(400, "cannot be given together with `text`", "prompt")
        elif not self.prompt.strip():
            raise ApiError(400, "is empty", "prompt")
        elif not self.final:
            raise ApiError(400, "can be false only for a `text`", "final")
        elif self.format != "markdown":
            raise ApiError(400, "applies only to a `text`", "format")

    def decoded_files(self) -> list[File]:
        files = [_decoded(upload, f"files.{index}.content") for index, upload in enumerate(self.files)]
        if sum(len(file.content) for file in files) > MAX_FILE_BYTES:
            raise ApiError(413, f"are larger than the limit of {MAX_FILE_BYTES // 10**6} MB in all", "files")
        return files


class Replacement(StrictModel):
    text: Text | None = None
    """The whole new text. Without it the text stays, and the request only shows that the client is still there."""
    final: bool = False
    """With true the message is closed."""


class Message(StrictModel):
    id: str
    state: State
    error: str | None = None
    """Why it failed."""
    max_silence_s: float | None = None
    """While it is open: after how long without a request it is closed."""


class Error(StrictModel):
    error: str
    """What is wrong, in a sentence."""
    field: str | None
    """The field or header at fault, such as `chat` or `files.0.content`."""


def parsed_size(raw: bytes | bytearray, max_values: int) -> int:
    """About how much memory the body will take, found without parsing it. Raises if it holds too many values."""
    raw = _as_utf8(raw)
    footprint = Footprint()
    for start in range(0, len(raw), PIECE_BYTES):
        footprint.add(bytes(raw[start : start + PIECE_BYTES]))
        # Each value may be a string with a key.
        if footprint.values > max_values or footprint.quotes > 4 * (max_values + 1):
            raise ApiError(400, f"The body holds more than the limit of {max_values:,} JSON values.")
    # Only files make a valid body this large, and base64 is never wide.
    if footprint.wide_bytes > MAX_BODY_BYTES:
        raise ApiError(400, f"The body holds a text longer than the limit of {MAX_TEXT_CHARS:,} characters.")
    return BODY_COPIES * (2 if footprint.wide_bytes else 1) * len(raw) + VALUE_BYTES * footprint.values


def parse_json(raw: bytes | bytearray) -> Any:
    if len(raw) > MAX_BODY_BYTES:
        # `json` would first make one string of the whole body, files and emoji together.
        try:
            return from_json(_as_utf8(raw))
        except ValueError as error:
            raise ApiError(400, f"The body is not JSON that can be read: {error}.") from None
    try:
        return json.loads(raw)
    except json.JSONDecodeError as error:
        why = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError:
        why = "it is not in UTF-8"
    except (ValueError, RecursionError):
        why = "it is nested too deeply or holds too long a number"
    raise ApiError(400, f"The body is not JSON that can be read: {why}.")


def validated(shape: type[B], data: Any) -> B:
    try:
        return shape.model_validate(data)
    except ValidationError as failure:
        # A misspelt field also shows up as a missing one, and the misspelling is the more useful to hear of.
        error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    if not error["loc"]:
        raise ApiError(400, "The body must be a JSON object with the documented fields.")
    field = ".".join(map(str, error["loc"]))[:100]
    if error["type"] == "extra_forbidden":
        known = (shape if len(error["loc"]) == 1 else Upload).model_fields
        raise ApiError(400, f"is not a field; {suggestion(field.rpartition('.')[2], known)}", field)
    words = PLAIN_WORDS.get(error["type"], "is not valid").format(**error.get("ctx", {}))
    raise ApiError(400, words, field)


def _as_utf8(raw: bytes | bytearray) -> bytes | bytearray:
    if (encoding := json.detect_encoding(raw)).startswith("utf-8"):
        return raw.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8-sig" else raw
    return raw.decode(encoding, "replace").encode()


def _decoded(upload: Upload, field: str) -> File:
    try:
        # The `base64` command breaks its output into lines.
        content = base64.b64decode("".join(upload.content.split()), validate=True)
    except ValueError:
        raise ApiError(400, "is not base64", field) from None
    if not content:
        raise ApiError(400, "is empty", field)
    return checked(File(upload.name, content, upload.media_type))

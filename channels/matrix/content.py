"""What a person sees in an event. A server checks only its envelope: `content` is whatever JSON the sender chose."""

import html
import re
from typing import Any, NamedTuple, TypeVar

import orjson

from channels.inbound import UNKNOWN_KIND, Attachment
from channels.matrix.outbound import VOICE_MARK
from config.payloads import Json

T = TypeVar("T")

POLL_TYPES = ("m.poll.start", "org.matrix.msc3381.poll.start")
TEXT_KINDS = ("m.text", "m.notice")
FILE_KINDS = ("m.image", "m.file", "m.audio", "m.video")

_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")
_LINK = re.compile(r"""href=["'](https?://(?!matrix\.to/)[^"'<>\s]{1,2000})["']""")
_GEO_URI = re.compile(r"geo:(-?[\d.]+),(-?[\d.]+)")


class Body(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...] = ()


def value_at(kind: type[T], value: Any, *path: str) -> T:
    """The value at `path`, or an empty one where it is missing or of another kind."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def html_of(content: Json) -> str:
    """Without the copy of the message replied to that older clients put first."""
    return value_at(str, content, "formatted_body").rpartition("</mx-reply>")[2]


def body_of(event: Json, author: str) -> Body:
    content, kind = event["content"], value_at(str, event, "content", "msgtype")
    words = _words(content)
    if event["type"] in POLL_TYPES:
        return Body(_poll(content))
    if event["type"] == "m.sticker":
        return _sticker(content, words)
    if kind == "m.location":
        return Body(_location(content, words))
    if kind == "m.emote":
        return Body(f"* {author} {words}")
    if kind in TEXT_KINDS:
        return Body(words)
    if kind in FILE_KINDS or "url" in content:
        file = _file(content)
        # The body is a caption only where it differs from the file's name.
        return Body("" if words == file.name else words, (file,))
    if gallery := value_at(list, content, "itemtypes"):
        return Body(words, tuple(_file(item) for item in gallery if isinstance(item, dict)))
    # A client shows the body of a kind that it does not know.
    if words:
        return Body(words)
    return Body("", (UNKNOWN_KIND,))


def _words(content: Json) -> str:
    """Clients put the Markdown that was typed in `body`. Bridges may leave a link's address in the HTML alone."""
    words = value_at(str, content, "body")
    if value_at(dict, content, "m.relates_to", "m.in_reply_to"):
        words = _REPLY_FALLBACK.sub("", words)
    addresses = dict.fromkeys(html.unescape(address) for address in _LINK.findall(html_of(content)))
    return "\n".join([words, *(f"[Link: {address}]" for address in addresses if address not in words)])


def _file(content: Json) -> Attachment:
    return Attachment(
        value_at(str, content, "filename") or _words(content) or "file",
        value_at(str, content, "info", "mimetype") or "application/octet-stream",
        value_at(int, content, "info", "size"),
        value_at(str, content, "url") or _forwarded_address(value_at(dict, content, "file")),
        voice=VOICE_MARK in content or "m.voice" in content,
    )


def _forwarded_address(file: Json) -> str:
    """A file that is forwarded from an encrypted room to a plain one stays encrypted, and its key comes with it."""
    if not (url := value_at(str, file, "url")):
        return ""
    key = {
        "key": {"k": value_at(str, file, "key", "k")},
        "iv": value_at(str, file, "iv"),
        "hashes": {"sha256": value_at(str, file, "hashes", "sha256")},
    }
    return f"{url}#{orjson.dumps(key).decode()}"


def _sticker(content: Json, words: str) -> Body:
    text = f"[Sticker: {words}]" if words else "[Sticker]"
    file = _file(content | {"filename": "sticker"})
    is_picture = file.media_type.startswith("image/") or file.media_type == "application/octet-stream"
    return Body(text, (file,) if is_picture and file.ref else ())


def _location(content: Json, words: str) -> str:
    point = _GEO_URI.match(value_at(str, content, "geo_uri"))
    if not point:
        return f"[Location: {words}]"
    coordinates = f"latitude {point[1]}, longitude {point[2]}"
    # Unless the sender named the place, the body only repeats the coordinates.
    return f"[Location: {coordinates}]" if not words or "geo:" in words else f"[Location: {words}, at {coordinates}]"


def _poll(content: Json) -> str:
    poll = value_at(dict, content, "m.poll") or value_at(dict, content, "org.matrix.msc3381.poll.start")
    answers = (f"- {_poll_text(answer)}" for answer in value_at(list, poll, "answers"))
    return "\n".join([f"[Poll: {_poll_text(poll.get('question'))}]", *answers])


def _poll_text(part: Any) -> str:
    """The stable form lists a text in several formats. The older form, which most clients send, has one string."""
    formats = value_at(list, part, "m.text")
    return value_at(str, formats[-1], "body") if formats else value_at(str, part, "org.matrix.msc1767.text")

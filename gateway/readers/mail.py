"""Takes a mail apart, in the Internet's format or in Outlook's, into its text and its attached files."""

import datetime
import struct
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage
from io import BytesIO
from typing import Any

from olefile import OleFileIO
from w3lib.encoding import resolve_encoding

from channels.files import File
from config.language import tr
from gateway.readers.kinds import OLE, UNKNOWN
from gateway.readers.reading import Unreadable
from gateway.readers.text import decoded
from gateway.tools.readable import readable

_HEADERS = ("From", "Reply-To", "To", "Cc", "Bcc", "Date", "Subject")
_OUTLOOK_HEADERS = {"To": "0E04", "Cc": "0E03", "Bcc": "0E02", "Subject": "0037"}
"""The numbers of the properties are those of Microsoft's [MS-OXPROPS]."""
_OUTLOOK_TIMES = {0x00390040: "Date", 0x00600040: "Start", 0x00610040: "End"}
Item = str | File | Unreadable
"""Text, an attached file, or word of something that cannot be read."""


def contents(file: File) -> Iterator[Item]:
    if file.media_type == OLE:
        with OleFileIO(BytesIO(file.content)) as container:
            yield from _outlook(container, "")
    else:
        yield from _message(message_from_bytes(file.content.removeprefix(b"\xef\xbb\xbf"), policy=policy.default))


def _message(message: EmailMessage) -> Iterator[Item]:
    yield "".join(f"{name}: {value}\n" for name in _HEADERS for value in message.get_all(name, ()))
    yield from _part(message)


def _part(part: Any) -> Iterator[Item]:
    kind = part.get_content_type()
    if kind == "message/rfc822" and part.is_multipart():
        yield "[Attached mail]"
        yield from _message(part.get_payload(0))
    elif part.is_multipart():
        children = part.get_payload()
        if kind == "multipart/alternative":
            # A mail program shows the last form of the text. The plain one may only say to look at that.
            forms = [
                each for each in children if each.is_multipart() or each.get_content_subtype() in ("plain", "html")
            ]
            children = [each for each in children if each not in forms[:-1]]
        for child in children:
            yield from _part(child)
    elif kind == "message/delivery-status" or part.get_payload(decode=True) is None:
        yield str(part)
    elif kind in ("text/plain", "text/html") and not (part.is_attachment() or part.get_filename()):
        text = _body(part.get_payload(decode=True), part.get_content_charset())
        yield readable(text, "") if kind == "text/html" else text
    else:
        yield File(part.get_filename() or kind, part.get_payload(decode=True), UNKNOWN)


def _body(content: bytes, charset: str | None) -> str:
    encoding = resolve_encoding(charset) if charset else None
    text = content.decode(encoding, "replace") if encoding else decoded(content)
    return text.replace("\r\n", "\n").strip()


def _outlook(container: OleFileIO, folder: str) -> Iterator[Item]:
    def stream(name: str) -> bytes:
        return bytes(container.openstream(name).read()) if container.exists(name) else b""

    def text(number: str, within: str = folder) -> str:
        name = f"{within}__substg1.0_{number}"
        wide = stream(f"{name}001F").decode("utf-16-le", "replace")
        return (wide or _body((stream(f"{name}001E") or stream(f"{name}0102")).rstrip(b"\0"), None)).strip("\0")

    address = text("5D01") or text("0C1F")
    headers = {"From": text("0C1A") + (f" <{address}>" if "@" in address else "")}
    headers |= {name: text(number) for name, number in _OUTLOOK_HEADERS.items()}
    properties = stream(f"{folder}__properties_version1.0")[24 if folder else 32 :]
    for tag, _, ticks in struct.iter_unpack("<IIQ", properties[: len(properties) // 16 * 16]):
        if tag in _OUTLOOK_TIMES:
            time = datetime.datetime(1601, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(microseconds=ticks // 10)
            headers[_OUTLOOK_TIMES[tag]] = f"{time:%Y-%m-%d %H:%M} UTC"
    yield "".join(f"{name}: {value}\n" for name, value in headers.items() if value)
    if body := readable(text("1013"), "") or text("1000").replace("\r\n", "\n").strip():
        yield body
    # A contact, a task or an appointment keeps its fields elsewhere, and RTF is compressed in a way of Outlook's own.
    is_mail = (text("001A") or "IPM.Note").startswith(("IPM.Note", "IPM.Post", "IPM.StickyNote", "REPORT"))
    if not is_mail or (not body and stream(f"{folder}__substg1.0_10090102")):
        yield Unreadable(tr("Only a part of this Outlook item was read. Save it as PDF to send all of it."))
    paths = ("/".join(path) for path in container.listdir(streams=False, storages=True))
    for path in paths:
        if path.startswith(f"{folder}__attach") and "/" not in path.removeprefix(folder):
            data = f"{path}/__substg1.0_3701"
            name = text("3707", f"{path}/") or text("3704", f"{path}/") or text("3001", f"{path}/")
            if container.exists(f"{data}000D/__properties_version1.0"):
                yield "[Attached mail]"
                yield from _outlook(container, f"{data}000D/")
            else:
                yield File(name, stream(f"{data}0102"), UNKNOWN)

"""Tells a file's kind from its bytes, because names and declared types are often wrong."""

import re

UNKNOWN = "application/octet-stream"
PDF = "application/pdf"
ZIP = "application/zip"
RTF = "application/rtf"
MAIL = "message/rfc822"
OLE = "application/x-ole-storage"
"""The container of old Office files, and of new ones that have a password."""

# A signature made of letters goes on to a byte that text does not have, so that a CSV may begin with "BMW" or "ID3".
_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8[79]a.{0,1000}\0",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "image/tiff": rb"II[*+]\0|MM\0[*+]",
    "image/avif": rb"\0...ftyp(avi[fs]|mif1.{4,20}avif)",
    "image/heic": rb"\0...ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "audio/ogg": rb"OggS\0",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/aac": rb"\xff[\xf1\xf9]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/wav": rb"RIFF....WAVE",
    "audio/amr": rb"#!AMR(-WB)?\n",
    "audio/mp4": rb"\0...ftyp",
    "audio/webm": rb"\x1a\x45\xdf\xa3",
    PDF: rb"(\xef\xbb\xbf)?\s*%PDF-\d",
    ZIP: rb"PK\x03\x04",
    RTF: rb"\{\\rtf",
    OLE: rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
}
_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?(?:From .*+\n)?((?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)++)")
_MAIL_HEADER_BYTES = 65_536
_MP4_TRACK = b"hdlr" + bytes(8)
_WEBM_HEADER_BYTES = 65_536


def kind_of(content: bytes) -> str:
    """The media type that the bytes begin like. Text has no signature, so it gives `UNKNOWN`."""
    start = content[:1024]
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), UNKNOWN)
    if kind == UNKNOWN and _is_mail(content):
        return MAIL
    if kind == "audio/mp4" and _MP4_TRACK + b"vide" in content:
        return "video/mp4"
    if kind == "audio/webm" and re.search(rb"\x86.V_(VP|AV1|MPEG)", content[:_WEBM_HEADER_BYTES], re.DOTALL):
        return "video/webm"
    return kind


def _is_mail(content: bytes) -> bool:
    """It begins with headers, among them one that only a program writes, so a typed memo or YAML is no mail."""
    if content.startswith(b"From ") and b"\nFrom " in content:
        # A mailbox of several mails is read as text, since a parser of one would lose the others.
        return False
    headers = _HEADERS.match(content[:_MAIL_HEADER_BYTES])
    names = set(re.findall(rb"^[\w-]+(?=:)", headers[1].lower(), re.MULTILINE)) if headers else set()
    return b"from" in names and bool(names & {b"mime-version", b"message-id", b"received", b"content-type"})


def has_sound(video: bytes) -> bool:
    return _MP4_TRACK + b"soun" in video or bool(re.search(rb"\x86.A_[A-Z]{2}", video[:_WEBM_HEADER_BYTES], re.DOTALL))


def suffix_of(kind: str) -> str:
    """The usual ending of a recording's name."""
    return {"audio/mpeg": "mp3", "audio/mp4": "m4a"}.get(kind, kind.partition("/")[2])

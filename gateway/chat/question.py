"""Turns what people sent into the message that the model reads."""

import asyncio
import base64
import json
import mimetypes
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import structlog

from channels.errors import ChannelError, Misconfigured, TooLong
from channels.inbound import Attachment, Earlier, Inbound
from gateway.chat.bot import Bot
from providers.messages import ImageContent, TextContent, UserMessage

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
TEXT_TYPE_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh", "csv")
TEXT_SUFFIXES = (".md", ".log", ".yaml", ".yml", ".toml", ".ini", ".conf", ".ts", ".tsx", ".go", ".rs", ".sql", ".sh")
MAX_TEXT_FILE_BYTES = 500_000
MAX_ATTACHMENTS = 10
MAX_CONTEXT_CHARS = 4000
"""Of one earlier or quoted message."""
CONTEXT_TIMEOUT_S = 10.0
log = structlog.get_logger()


class _Unusable(Exception):
    """Its message tells the person why."""


@dataclass(slots=True)
class Question:
    content: list[TextContent | ImageContent] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The platform's ids of the messages in it."""
    notes: list[str] = field(default_factory=list)
    """What could not be read."""

    @property
    def message(self) -> UserMessage:
        texts = [block.text for block in self.content if isinstance(block, TextContent)]
        images = [block for block in self.content if isinstance(block, ImageContent)]
        return UserMessage([*([TextContent("\n\n".join(texts))] if texts else []), *images])


async def compose(bot: Bot, burst: Sequence[Inbound], seen: Collection[str], *, takes_images: bool) -> Question:
    """One sender's messages as one question. It has no content when nothing in them can be read."""
    question = Question(sources=[message.route.reply_to for message in burst])
    allowance = MAX_ATTACHMENTS
    for message in burst:
        files: list[TextContent | ImageContent] = []
        for attachment in message.attachments:
            try:
                if (allowance := allowance - 1) < 0:
                    raise _Unusable(f"Only {MAX_ATTACHMENTS} files are read at a time.")
                files.append(await _read(bot, attachment, takes_images))
            except _Unusable as why:
                question.notes += [] if str(why) in question.notes else [str(why)]
        if message.text.strip() or files or not message.attachments:
            text = _spoken(message)
            question.content += [*([TextContent(text)] if text else []), *files]
    if question.content:
        earlier, fault = await read_earlier(bot, burst[0])
        if unseen := [e for e in earlier if e.id not in seen and e.id not in question.sources]:
            question.content.insert(0, TextContent("\n".join(["[Earlier messages here:]", *map(_line, unseen)])))
            question.sources += [e.id for e in unseen]
        route = burst[0].route
        if fault and await bot.journal.first_time(f"context/{route.chat}/{route.thread}", 3600):
            question.notes.append(fault)
    return question


async def read_earlier(bot: Bot, message: Inbound) -> tuple[list[Earlier], str | None]:
    """The thread or reply chain before a message, or else why it cannot be read."""
    if message.route.private or not message.addressed or not bot.settings.context_messages:
        return [], None
    try:
        async with asyncio.timeout(CONTEXT_TIMEOUT_S):
            return await bot.channel.earlier(message, bot.settings.context_messages), None
    except (ChannelError, TimeoutError) as error:
        log.warning("earlier messages not read", cause=str(error))
        why = f": {error}" if isinstance(error, Misconfigured) else " just now."
        return [], f"I cannot read the earlier messages here{why}"


def _spoken(message: Inbound) -> str:
    text = message.text.strip() or ("" if message.attachments else "[mentions you]")
    if not message.route.private:
        text = f"[From {_quoted(message.sender.name or message.sender.id)}]\n{text}"
    return f"[In reply to {_line(message.quoted)}]\n{text}" if message.quoted else text


def _line(earlier: Earlier) -> str:
    return f"{_quoted(earlier.author)}: {_quoted(earlier.text[:MAX_CONTEXT_CHARS])}"


def _quoted(text: str) -> str:
    # On one line and in quotes, so that nobody's name or message can pose as another speaker.
    return json.dumps(text, ensure_ascii=False)


async def _read(bot: Bot, attachment: Attachment, takes_images: bool) -> TextContent | ImageContent:
    name, media_type = attachment.name[:80], attachment.media_type.partition(";")[0].strip().lower()
    if media_type == "application/octet-stream":
        media_type = mimetypes.guess_type(attachment.name)[0] or media_type
    limit = int(bot.settings.max_attachment_mb * 1_000_000)
    if media_type in IMAGE_TYPES:
        if not takes_images:
            raise _Unusable("Images are not supported by this model.")
        return ImageContent(base64.b64encode(await _download(bot, attachment, limit)).decode(), media_type)
    is_text = media_type.startswith("text/") or media_type.endswith(TEXT_TYPE_ENDINGS)
    if not is_text and not attachment.name.lower().endswith(TEXT_SUFFIXES):
        raise _Unusable(f"This is not supported: {name}. I can read text, text files and images.")
    try:
        text = (await _download(bot, attachment, min(limit, MAX_TEXT_FILE_BYTES))).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _Unusable(f"{name} is not UTF-8 text. Save it as UTF-8 and send it again.") from None
    return TextContent(f"[File {_quoted(name)}]\n{text}\n[End of file]")


async def _download(bot: Bot, attachment: Attachment, limit: int) -> bytes:
    try:
        if attachment.size > limit:
            raise TooLong
        return await bot.channel.download(attachment, limit)
    except TooLong:
        raise _Unusable(f"{attachment.name[:80]} is too large: the limit is {limit / 1e6:g} MB.") from None
    except ChannelError as error:
        log.warning("file not downloaded", cause=str(error))
        raise _Unusable(f"{attachment.name[:80]} could not be downloaded. Please send it again.") from None

"""What is taken out of a model's text before any page is made of it.

Each filter sees the whole text so far, so it does not matter where the deltas were cut.
"""

import base64
import mimetypes
from collections.abc import Collection
from dataclasses import replace

from channels.files import File
from providers.messages import AssistantMessage, Block, ImageContent, TextContent, ThinkingContent

REDACTED = "[redacted]"
TELLING_PREFIX = 12
"""A text that ends in this much of a secret has been cut off inside it."""
THINK_OPEN, THINK_CLOSE = "<think>", "</think>"


def _overlap(text: str, marker: str) -> int:
    """The length of the longest end of `text` with which `marker` begins."""
    at = text.find(marker[0], max(0, len(text) - len(marker) + 1))
    while at >= 0 and not marker.startswith(text[at:]):
        at = text.find(marker[0], at + 1)
    return len(text) - at if at >= 0 else 0


def redact(text: str, secrets: Collection[str], *, growing: bool = False) -> str:
    """Replaces secrets, and holds back an end that may yet become one."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    held = max((_overlap(text, secret) for secret in secrets), default=0)
    if growing:
        return text[: len(text) - held]
    return text[:-held] + REDACTED if held >= TELLING_PREFIX else text


def split_thinking(text: str, *, growing: bool = False) -> tuple[str, str]:
    """Gives (reasoning, answer) for a text that may open with a `<think>` block."""
    opening = text.lstrip()
    if not opening.startswith(THINK_OPEN):
        return "", "" if growing and THINK_OPEN.startswith(opening) else text
    reasoning, closed, answer = opening.removeprefix(THINK_OPEN).partition(THINK_CLOSE)
    if not closed:
        reasoning = reasoning[: len(reasoning) - _overlap(reasoning, THINK_CLOSE)]
    return reasoning.strip(), answer.lstrip()


def tidy(message: AssistantMessage, *, inline_thinking: bool) -> tuple[AssistantMessage, list[File]]:
    """Gives a finished message as the transcript should keep it, and the files that were taken out of it."""
    content: list[Block] = []
    files: list[File] = []
    for block in message.content:
        if isinstance(block, ImageContent):
            name = f"image-{len(files) + 1}{mimetypes.guess_extension(block.media_type) or ''}"
            files.append(File(name, base64.b64decode(block.data), block.media_type))
            content.append(TextContent(f"[image: {name}]"))
        elif isinstance(block, TextContent) and inline_thinking:
            inline_thinking = False
            reasoning, answer = split_thinking(block.text)
            content += [block] if answer == block.text else [ThinkingContent(reasoning), replace(block, text=answer)]
        else:
            content.append(block)
    return replace(message, content=content), files

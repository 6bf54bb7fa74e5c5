"""What is taken out of a model's text before any page is made of it, and before it is stored.

Each filter sees the whole text so far, so it does not matter where the deltas were cut.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from channels.files import File
from config.language import Language, sentence, speaking, tr
from gateway.delivery.data_urls import InlineFile, without_data_urls
from providers.inline.citation_markers import without_citation_markers
from providers.inline.reasoning import begins_in_reasoning, split_reasoning
from providers.inline.tool_calls import may_become_json_call, without_tagged_calls
from providers.messages import (
    AssistantMessage,
    Block,
    Citation,
    ImageContent,
    ServerToolCall,
    TextContent,
    ThinkingContent,
)

MAX_FILES = 20
CALL_NOT_RUN = sentence(
    "(The model tried to use a tool, but its server passed the call on as text, so it was not run.)"
)
PLAIN_ANSWERS_TO_FORGET = 3
"""Anybody can get a model to write the tag once, and that must not end streaming for good."""


class Filtered(NamedTuple):
    reasoning: str
    answer: str
    files: list[InlineFile]


def filter_text(
    text: str,
    *,
    inline_thinking: bool,
    growing: bool = False,
    ending: AssistantMessage | None = None,
    awaits_closing: bool = False,
) -> Filtered:
    """Sorts what a model wrote. `ending` is the finished message, if this text is the last in it."""
    reasoning, answer = "", text
    if inline_thinking:
        ended_normally = ending is not None and ending.stop_reason == "stop" and not ending.tool_calls
        reasoning, answer = split_reasoning(
            text, growing=growing, ended_normally=ended_normally, awaits_closing=awaits_closing
        )
    answer = _without_calls(answer, growing, ending)
    answer, files = without_data_urls(without_citation_markers(answer, growing=growing), growing=growing)
    return Filtered(reasoning, answer, files)


def filter_reasoning(text: str, *, growing: bool = False) -> str:
    return without_data_urls(without_citation_markers(text, growing=growing), growing=growing)[0]


def _without_calls(answer: str, growing: bool, ending: AssistantMessage | None) -> str:
    if growing and may_become_json_call(answer):
        return ""
    if ending and ending.is_unparsed_call:
        return tr(CALL_NOT_RUN)
    rest, had_calls = without_tagged_calls(answer, growing=growing)
    # Some servers parse a call and leave it in the text as well.
    if had_calls and ending and not ending.tool_calls:
        return f"{rest.rstrip()}\n\n{tr(CALL_NOT_RUN)}".lstrip()
    return rest


def tidy(message: AssistantMessage, *, inline_thinking: bool) -> tuple[AssistantMessage, list[File]]:
    """Gives a finished message as the transcript should keep it, and the files that were taken out of it."""
    content: list[Block] = []
    found: list[InlineFile] = []
    passages = list(_passages(message.content))
    for blocks in passages:
        text = "".join(block.text for block in blocks if isinstance(block, TextContent))
        ending = message if blocks is passages[-1] else None
        # The model reads the transcript, so the gateway's remarks in it are in English.
        with speaking(Language()):
            filtered = filter_text(text, inline_thinking=inline_thinking, ending=ending)
        content += blocks if filtered.answer == text else _with_text(blocks, filtered)
        found += [file for file in filtered.files if not file.may_be_cut or message.stop_reason in ("stop", "tool_use")]
    for index, block in enumerate(content):
        if isinstance(block, ImageContent):
            found.append(InlineFile(block.media_type, block.data))
            content[index] = TextContent(f"\n\n{found[-1].note}\n\n" if message.text else found[-1].note)
    files = _decoded(found)
    if len(files) > MAX_FILES:
        content.append(TextContent(f"\n\n(Only the first {MAX_FILES} files are attached.)"))
    return replace(message, content=content, is_unparsed_call=False), files[:MAX_FILES]


def _passages(content: list[Block]) -> Iterator[list[Block]]:
    """Cuts a message before each tool that the provider ran, as a live reply does. A marker may span text blocks."""
    passage: list[Block] = []
    for block in content:
        if isinstance(block, ServerToolCall):
            yield passage
            passage = []
        passage.append(block)
    yield passage


def _with_text(blocks: list[Block], filtered: Filtered) -> Iterator[Block]:
    """Puts the filtered text where the first text block was, and drops the other text blocks."""
    first = next((block for block in blocks if isinstance(block, TextContent)), None)
    for block in blocks:
        if block is first:
            if filtered.reasoning:
                yield ThinkingContent(filter_reasoning(filtered.reasoning))
            yield TextContent(filtered.answer, block.native)
        elif not isinstance(block, TextContent):
            yield block


def _decoded(found: list[InlineFile]) -> list[File]:
    """Leaves out invalid data and repeats: a model often shows an image and then links it for download."""
    by_content: dict[bytes, File] = {}
    for file in found:
        if (content := file.content()) and content not in by_content:
            by_content[content] = File(file.name(len(by_content) + 1), content, file.media_type)
    return list(by_content.values())


MAX_TITLE_CHARS = 80
_MARKUP = re.compile(r"[\\`*_~\[\]<>&|$]")


def source_list(message: AssistantMessage) -> str:
    """Markdown, numbered in the provider's order because the text may refer to "[2]". Empty if the text links all."""
    if all(citation.url and citation.url in message.text for citation in message.citations):
        return ""
    return "\n".join([tr("Sources:"), *(f"{n}. {_link(citation)}" for n, citation in enumerate(message.citations, 1))])


def _link(citation: Citation) -> str:
    title = " ".join(citation.title.split()) or citation.url.partition("://")[2]
    if len(title) > MAX_TITLE_CHARS:
        title = title[: MAX_TITLE_CHARS - 1] + "…"
    if not citation.url:
        # As plain text, a platform would take a name such as leave.md for an address and link it.
        return "`" + title.replace("`", "'") + "`"
    # The page's author chose its title and address, so neither may act as markup.
    title = _MARKUP.sub(lambda character: f"&#{ord(character[0])};", title)
    return f"[{title}]({quote(citation.url, safe=':/?#@!&+,;=%')})"


class ReasoningHabits:
    """Remembers which models begin inside their reasoning, and write only the tag that closes it.

    Until that tag arrives, their reasoning looks like an answer. Once a model has done this, its drafts wait for it.
    """

    def __init__(self) -> None:
        self._plain_answers: dict[str, int] = {}
        """For each model with the habit, by origin: how many answers in a row have had no such tag."""

    def begins_in_reasoning(self, origin: str) -> bool:
        return origin in self._plain_answers

    def learn(self, message: AssistantMessage) -> None:
        if begins_in_reasoning(message.text):
            self._plain_answers[message.origin] = 0
        elif message.origin in self._plain_answers and message.stop_reason == "stop":
            self._plain_answers[message.origin] += 1
            if self._plain_answers[message.origin] >= PLAIN_ANSWERS_TO_FORGET:
                del self._plain_answers[message.origin]

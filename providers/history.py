"""Turns any stored history into one that every server accepts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from providers.messages import (
    AssistantMessage,
    Block,
    ImageContent,
    Message,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    images_in,
)
from providers.wire import Request

_IMAGE_NOTE = TextContent("[An image was attached, which this model cannot see.]")
_GENERATED_IMAGE_NOTE = TextContent("[An image was generated.]")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL = ("mistral", "mixtral", "codestral", "devstral", "magistral", "ministral", "pixtral", "voxtral")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


def replayable(request: Request, *, images_in_results: bool = True) -> list[Message]:
    """Nothing is empty, no role repeats, each call has one result right after it, and native data is the origin's."""
    history: list[Message] = []
    repaired = _repaired(request)
    for message in repaired if images_in_results else _with_images_after_results(repaired):
        match history[-1:], message:
            case [UserMessage() as previous], UserMessage():
                history[-1] = UserMessage(previous.content + message.content)
            case [AssistantMessage() as earlier], AssistantMessage():
                gap = [TextContent("\n\n")] if earlier.text and message.text else []
                history[-1] = replace(message, content=[*earlier.content, *gap, *message.content])
            case [ToolResultMessage()], UserMessage() if request.is_for(*_MISTRAL):
                history += [AssistantMessage([TextContent("[The reply ended here.]")]), message]
            case _:
                history.append(message)
    if history and not isinstance(history[0], UserMessage):
        history.insert(0, UserMessage([TextContent("[The conversation began earlier.]")]))
    if history and isinstance(last := history[-1], AssistantMessage) and last.stop_reason != "stop":
        history.append(UserMessage([TextContent("[Your reply was cut off. Continue it.]")]))
    return history


def _repaired(request: Request) -> Iterator[Message]:
    used_ids: set[str] = set()
    for position, message in enumerate(request.messages):
        if isinstance(message, UserMessage):
            yield UserMessage(_readable(request, message.content) or [TextContent("[An empty message.]")])
        elif isinstance(message, AssistantMessage):
            following = (request.messages[index] for index in range(position + 1, len(request.messages)))
            adjacent = takewhile(lambda other: not isinstance(other, AssistantMessage), following)
            results = [other for other in adjacent if isinstance(other, ToolResultMessage)]
            yield from _exchange(request, message, results, used_ids)


def _readable(request: Request, content: list[TextContent | ImageContent]) -> list[TextContent | ImageContent]:
    """Leaves out blank text, and puts a note in place of each image if the model takes none."""
    return [
        _IMAGE_NOTE if isinstance(block, ImageContent) and not request.settings.images else block
        for block in content
        if isinstance(block, ImageContent) or block.text.strip()
    ]


def _with_images_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """Moves the images of a batch of results into one user message, because nothing may come between the results."""
    moved: list[TextContent | ImageContent] = []
    for message in messages:
        if moved and not isinstance(message, ToolResultMessage):
            yield UserMessage(moved)
            moved = []
        if isinstance(message, ToolResultMessage) and (images := images_in(message)):
            moved += [TextContent(f"[The tool {message.tool_name} returned this. It is not from the user.]"), *images]
            yield replace(message, content=[TextContent(message.text or "[The result is the image that follows.]")])
        else:
            yield message
    if moved:
        yield UserMessage(moved)


def _exchange(
    request: Request, message: AssistantMessage, results: list[ToolResultMessage], used_ids: set[str]
) -> Iterator[Message]:
    # What a broken stream left behind may be unsigned or half built, so only its text is trusted.
    own = message.origin == request.origin and message.stop_reason not in ("error", "aborted")
    blocks: list[Block] = []
    answers: list[Message] = []
    for block in message.content:
        if isinstance(block, ToolCall):
            call_id = block.id if own and block.id not in used_ids else _portable_id(request, block.id, used_ids)
            used_ids.add(call_id)
            name = re.sub(r"[^A-Za-z0-9_-]", "_", block.name)[:64] or "_"  # A model may call a tool anything.
            blocks.append(replace(block, id=call_id, name=name, native=block.native if own else None))
            answers.append(replace(_take_result(request, block, results), tool_call_id=call_id, tool_name=name))
        elif isinstance(block, ImageContent):
            blocks.append(_GENERATED_IMAGE_NOTE)  # Most servers reject an image in the assistant's turn.
        elif own and block.native:
            blocks.append(block)
        elif isinstance(block, TextContent) and block.text:
            blocks.append(block if block.native is None else TextContent(block.text))
    while blocks and isinstance(blocks[-1], ThinkingContent) and not message.text:
        blocks.pop()  # Reasoning that led to nothing is rejected.
    kept = message if blocks == message.content else replace(message, content=blocks)
    if answers or kept.text.strip() or any(isinstance(block, ServerToolCall | ServerToolResult) for block in blocks):
        yield kept
        yield from answers


def _take_result(request: Request, call: ToolCall, results: list[ToolResultMessage]) -> ToolResultMessage:
    for index, result in enumerate(results):
        if result.tool_call_id == call.id:
            del results[index]
            return replace(result, content=_readable(request, result.content) or [TextContent("[No output.]")])
    return ToolResultMessage(call.id, call.name, [TextContent("The call did not finish.")], is_error=True)


def _portable_id(request: Request, call_id: str, used_ids: set[str]) -> str:
    """Derived rather than random, so that the prompt stays the same from call to call and can be cached."""
    accepted = _MISTRAL_ID if request.is_for(*_MISTRAL) else _PORTABLE_ID
    if accepted.fullmatch(call_id) and call_id not in used_ids:
        return call_id
    return hashlib.sha256(f"{len(used_ids)}:{call_id}".encode()).hexdigest()[:9]

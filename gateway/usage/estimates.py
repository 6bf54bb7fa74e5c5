"""Guesses how many tokens a model will count, before or without its own report. No I/O."""

import json
from collections.abc import Iterable

from gateway.store.records import Item, Window
from providers.messages import AssistantMessage, Message

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500


def estimate_tokens(items: Iterable[Item]) -> int:
    return sum(_tokens(message) + TOKENS_PER_IMAGE * len(images) for message, images in items)


def window_of(tokens: int) -> Window:
    return Window(tokens, lambda turn: estimate_tokens(turn.items.values()))


def estimate_answer(answer: AssistantMessage) -> int:
    """The tokens that it took to write, reasoning included."""
    return _tokens(answer) + len(answer.reasoning.encode(errors="replace")) // BYTES_PER_TOKEN if answer.content else 0


def gist(message: Message) -> str:
    calls = message.tool_calls if isinstance(message, AssistantMessage) else []
    return " ".join([message.text, *(f"[calls {call.name} {call.arguments}]" for call in calls)])


def _tokens(message: Message) -> int:
    # Bytes track tokens better than characters do outside English.
    size = len(gist(message).encode(errors="replace"))
    if isinstance(message, AssistantMessage):
        # The results of a provider's own web search are sent back with every later request.
        size += sum(len(json.dumps(block.native)) for block in message.content if block.type == "server_tool_result")
    return size // BYTES_PER_TOKEN + 4

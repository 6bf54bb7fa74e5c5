"""What an AG-UI interrupt asks of a person, and how their answer goes back. No I/O."""

import json
from contextlib import suppress

from config.language import tr
from config.payloads import Json
from gateway.backends.outside import consent
from gateway.backends.outside.ag_ui.thread import Thread, arguments_of
from gateway.turn.approvals.requests import UNNAMED
from providers.messages import ToolCall


def is_approval(interrupt: Json) -> bool:
    schema = interrupt.get("responseSchema") or {}
    if schema:
        return schema.get("type") == "boolean" or "approved" in _fields(interrupt)
    return bool(interrupt.get("toolCallId")) or interrupt.get("reason") in ("tool_call", "confirmation")


def call_for(interrupt: Json, thread: Thread) -> ToolCall:
    if call := thread.tool_call(interrupt.get("toolCallId")):
        return ToolCall(call["id"], call["function"]["name"], arguments_of(call))
    return ToolCall(interrupt["id"], UNNAMED, {"question": interrupt.get("message") or ""})


def is_from_langgraph(interrupt: Json) -> bool:
    """LangGraph hands a graph whatever comes back, and a graph commonly tests only whether that is true.

    Even a cancellation reaches it as a true value, so `false` is the only no that it is sure to understand.
    """
    metadata = interrupt.get("metadata")
    return bool(interrupt.get("isCustomEvent")) or (isinstance(metadata, dict) and "langgraph" in metadata)


def decided(interrupt: Json, granted: bool) -> Json:
    if not granted:
        return declined(interrupt)
    return _resolved(interrupt, True if _wants_boolean(interrupt) else {"approved": True})


def declined(interrupt: Json) -> Json:
    """A no in the agent's own terms, for an interrupt that was denied, stopped or never answered."""
    if "approved" in _fields(interrupt):
        return _resolved(interrupt, {"approved": False})
    if _wants_boolean(interrupt) or is_from_langgraph(interrupt):
        return _resolved(interrupt, False)
    # An agent that has not said what it reads might take any resolved interrupt as a yes.
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def question_for(interrupt: Json) -> str:
    question = str(interrupt.get("message") or tr("The agent needs more from you. Your next message goes to it."))
    if len(fields := _fields(interrupt)) > 1:
        how = tr("Answer with one line for each:")
        return f"{question}\n\n{how}\n\n" + "\n".join(f"- `{name}: …`" for name in fields)
    return question


def answered(interrupt: Json, words: str) -> Json:
    """Gives the person's words the shape that the agent asked for, as far as they allow. The agent judges them."""
    is_free_text = is_from_langgraph(interrupt) and not interrupt.get("responseSchema")
    if is_free_text and consent.refuses(question_for(interrupt), words):
        return declined(interrupt)
    fields = _fields(interrupt)
    if not fields:
        return _resolved(interrupt, _typed(words, interrupt.get("responseSchema") or {}))
    if len(fields) == 1:
        return _resolved(interrupt, {name: _typed(words, schema) for name, schema in fields.items()})
    lines = (line.partition(":") for line in words.splitlines())
    given = {name.strip(" -`").lower(): value.strip() for name, _, value in lines}
    values = {name: _typed(given[name.lower()], schema) for name, schema in fields.items() if name.lower() in given}
    return _resolved(interrupt, values)


def _typed(words: str, schema: Json) -> object:
    if schema.get("type") == "boolean":
        return consent.is_yes(words)
    if schema.get("type") in ("number", "integer", "array", "object"):
        with suppress(ValueError):
            return json.loads(words)
    return words


def _wants_boolean(interrupt: Json) -> bool:
    if schema := interrupt.get("responseSchema"):
        return bool(schema.get("type") == "boolean")
    return interrupt.get("reason") == "confirmation"


def _fields(interrupt: Json) -> Json:
    return (interrupt.get("responseSchema") or {}).get("properties") or {}


def _resolved(interrupt: Json, payload: object) -> Json:
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}

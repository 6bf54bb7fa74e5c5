"""What an AG-UI interrupt asks of a person, and how their answer goes back. No I/O."""

import json
from collections.abc import Iterator
from contextlib import suppress
from uuid import uuid4

from config.language import tr
from config.payloads import Json
from gateway.backends.outside import consent
from gateway.backends.outside.ag_ui.thread import Thread, arguments_of
from gateway.turn.approvals.requests import UNNAMED
from providers.messages import ToolCall

_QUESTION_KEYS = ("question", "message")
_PROTOCOL_KEYS = (
    "reason",
    "toolCallId",
    "tool_call_id",
    "responseSchema",
    "response_schema",
    "expiresAt",
    "expires_at",
)


def from_custom_event(value: object) -> Json:
    """LangGraph's way to interrupt from before AG-UI had one. Its answer goes into `forwardedProps`."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    metadata = {"langgraph": {"raw": value}}
    return {"id": str(uuid4()), "reason": "input_required", "isCustomEvent": True, "metadata": metadata}


def is_approval(interrupt: Json) -> bool:
    if _actions(interrupt):
        return True
    schema = interrupt.get("responseSchema") or {}
    if schema:
        return schema.get("type") == "boolean" or "approved" in _fields(interrupt)
    return bool(interrupt.get("toolCallId")) or interrupt.get("reason") in ("tool_call", "confirmation")


def calls_for(interrupt: Json, thread: Thread) -> list[ToolCall]:
    """Each needs a decision of its own."""
    if actions := _actions(interrupt):
        return [ToolCall(f"{interrupt['id']}/{n}", str(each["name"]), each["args"]) for n, each in enumerate(actions)]
    if call := thread.tool_call(interrupt.get("toolCallId")):
        return [ToolCall(call["id"], call["function"]["name"], arguments_of(call))]
    return [ToolCall(interrupt["id"], UNNAMED, {"question": _message(interrupt)})]


def is_from_langgraph(interrupt: Json) -> bool:
    """LangGraph hands a graph whatever comes back, and a graph commonly tests only whether that is true.

    Even a cancellation reaches it as a true value, so `false` is the only no that it is sure to understand.
    """
    metadata = interrupt.get("metadata")
    return bool(interrupt.get("isCustomEvent")) or (isinstance(metadata, dict) and "langgraph" in metadata)


def decided(interrupt: Json, decisions: Iterator[bool]) -> Json:
    """Takes one decision for each of `calls_for`."""
    if actions := _actions(interrupt):
        verdicts = [{"type": "approve" if next(decisions) else "reject"} for _ in actions]
        return _resolved(interrupt, {"decisions": verdicts})
    if not next(decisions):
        return declined(interrupt)
    return _resolved(interrupt, True if _wants_boolean(interrupt) else {"approved": True})


def declined(interrupt: Json) -> Json:
    """A no in the agent's own terms, for an interrupt that was denied, stopped or never answered."""
    if actions := _actions(interrupt):
        return _resolved(interrupt, {"decisions": [{"type": "reject"} for _ in actions]})
    if "approved" in _fields(interrupt):
        return _resolved(interrupt, {"approved": False})
    if _wants_boolean(interrupt) or is_from_langgraph(interrupt):
        return _resolved(interrupt, False)
    # An agent that has not said what it reads might take any resolved interrupt as a yes.
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def question_for(interrupt: Json) -> str:
    question = _message(interrupt) or tr("The agent needs more from you. Your next message goes to it.")
    if len(fields := _fields(interrupt)) > 1:
        how = tr("Answer with one line for each:")
        return f"{question}\n\n{how}\n\n" + "\n".join(f"- `{name}: …`" for name in fields)
    return question


def answered(interrupt: Json, words: str) -> Json:
    """Gives the person's words the shape that the agent asked for, as far as they allow. The agent judges them."""
    is_free_text = is_from_langgraph(interrupt) and not interrupt.get("responseSchema")
    if is_free_text and consent.refuses(_question(interrupt), words):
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


def _value(interrupt: Json) -> object:
    """What a LangGraph graph gave to `interrupt`."""
    match interrupt:
        case {"metadata": {"langgraph": {"raw": value}}}:
            return value
    return None


def _actions(interrupt: Json) -> list[Json]:
    """The tool calls that LangChain's `HumanInTheLoopMiddleware` holds back."""
    match _value(interrupt):
        case {"action_requests": [*actions]} if all(map(_is_action, actions)):
            return actions
    return []


def _is_action(action: object) -> bool:
    return isinstance(action, dict) and "name" in action and isinstance(action.get("args"), dict)


def _question(interrupt: Json) -> str:
    """Without the details, whose words say nothing about what kind of answer is wanted."""
    match _value(interrupt):
        case {"question": str(question)} | {"message": str(question)}:
            return question
    return _message(interrupt)


def _message(interrupt: Json) -> str:
    """A graph may ask with any value. The question of an object comes first, and then its other fields."""
    value = _value(interrupt)
    if not isinstance(value, dict):
        return _written(interrupt.get("message") or value or "")
    asked = [_written(value[key]) for key in _QUESTION_KEYS if value.get(key)]
    shown = {key: each for key, each in value.items() if key not in (*_QUESTION_KEYS, *_PROTOCOL_KEYS)}
    details = "\n".join(f"- {key}: {_written(each)}" for key, each in shown.items())
    return "\n\n".join(filter(None, [*asked, details]))


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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

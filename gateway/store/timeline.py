"""One entry step by step, for the activity page and `export --full`.

Nothing is stored for it alone. It is put together from the outcome, the usage rows and the turn. People's words are
only in the turn, so they leave the timeline when retention, `/new`, a deletion or `forget` takes that.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection, select

from config.payloads import Json
from config.redaction import redact, redact_json
from gateway.store.keys import SET_ASIDE, key_part
from gateway.store.records import Exchange, TurnRecord
from gateway.store.scope import AnyRow
from gateway.store.tables import approvers, messages, turns, usage
from gateway.store.turn_rows import read_turn, whole_turn
from providers.messages import AssistantMessage, ToolCall, ToolResultMessage

PREVIEW_CHARS = 160
_CALL_FIELDS = ("purpose", "agent", "provider", "model", "outcome", "input_tokens", "output_tokens", "estimated")


def visible_turns(db: Connection, entries: Sequence[AnyRow], *, with_items: bool) -> dict[int, TurnRecord | None]:
    """By job. A turn that is kept for export only is not among them."""
    rows = db.execute(select(turns).where(turns.c.id.in_([entry.job for entry in entries if entry.job]))).all()
    return {
        row.id: whole_turn(db, row) if with_items else read_turn(db, row, (), whole=True)
        for row in rows
        if not row.deleted and not row.conversation.endswith(SET_ASIDE)
    }


def preview(record: TurnRecord | None) -> Json:
    exchange = record.exchange if record else Exchange()
    text = exchange.question or exchange.command or exchange.answer_text
    name = exchange.asked[0].sender.name if exchange.asked else ""
    return {"user_name": name or None, "text": redact(text)[:PREVIEW_CHARS]}


def timeline(db: Connection, entry: AnyRow, record: TurnRecord | None) -> list[Json]:
    """Each step has its kind in `step`. `at_s` counts from the entry's arrival, and is None where it is not known."""
    calls = db.execute(select(usage).where(usage.c.job == (entry.job or 0)).order_by(usage.c.started_at)).all()
    exchange = record.exchange if record else Exchange()

    def step(kind: str, at: float | None, until: float | None = None, /, **details: Any) -> Json:
        took_s = round(max(0, until - at), 3) if at and until else None
        return {"step": kind, "at_s": at and round(max(0, at - entry.received_at), 3), "took_s": took_s, **details}

    steps = [step("question", entry.received_at, text=exchange.question)] if exchange.asked else []
    if started_at := entry.started_at or (calls and calls[0].started_at):
        steps.append(step("wait", entry.received_at, started_at))
    if files := [file.name for message in exchange.asked for file in message.attachments]:
        read_by = next((call.started_at for call in calls if call.purpose == "answer"), entry.answered_at)
        notes = [note.text for note in exchange.notes]
        steps.append(step("files", entry.started_at, read_by, names=files, heard=list(exchange.heard), notes=notes))
    rounds = list(_rounds(db, record)) if record else []
    for call in calls:
        figures = {name: getattr(call, name) for name in (*_CALL_FIELDS, "cost_usd")}
        steps.append(step("model", call.started_at, call.updated_at, **figures))
        if rounds and not exchange.handed_over and call.purpose == "answer" and call.outcome == "ok":
            steps += [step("tool", call.updated_at, **each) for each in rounds.pop(0)]
    # An outside agent makes all its rounds within one call.
    steps += [step("tool", None, **each) for tools in rounds for each in tools]
    if exchange.error:
        steps.append(step("error", entry.answered_at, text=exchange.error))
    if record and (sources := _sources(record)):
        steps.append(step("sources", None, sources=sources))
    if exchange.answer or exchange.files:
        notes = [each.text for each in exchange.answer if each.kind == "note"]
        files = [file.name for file in exchange.files]
        steps.append(step("answer", entry.answered_at, text=exchange.answer_text, notes=notes, files=files))
    shown = db.scalars(select(messages.c.id).where(messages.c.job == (entry.job or 0), messages.c.author == "")).all()
    if shown or entry.writes:
        writes = {"calls": json.loads(entry.writes or "{}"), "messages": sorted(map(unquote, shown))}
        steps.append(step("writes", entry.first_words_at, entry.ended_at, **writes))
    return [redact_json(each) for each in steps]


def _rounds(db: Connection, record: TurnRecord) -> Iterator[list[Json]]:
    """The tool calls of each of the model's messages. Some providers reuse ids, so results are sought by round."""
    rounds: list[tuple[Sequence[ToolCall], dict[str, ToolResultMessage]]] = []
    for message, _ in record.ordered_items:
        if isinstance(message, AssistantMessage):
            rounds.append((message.tool_calls, {}))
        elif isinstance(message, ToolResultMessage) and rounds:
            rounds[-1][1][message.tool_call_id] = message

    def key(number: int, call_id: str) -> tuple[int, str]:
        # An outside agent's call is recorded only once it has ended, so its round is not the one of its request.
        return 0 if record.exchange.handed_over else number, call_id

    decided = db.execute(select(approvers).where(approvers.c.turn == record.id))
    people = {key(row.after, row.call): unquote(row.person) for row in decided}
    requests = {key(each.after, id): each.state for each in record.exchange.approvals for id in each.calls}

    def described(number: int, call: ToolCall, result: ToolResultMessage | None) -> Json:
        approver = people.get(key(number, key_part(call.id)))
        return {
            "name": call.name,
            "arguments": call.malformed_arguments or call.arguments,
            "result": result.text if result else None,
            "is_error": bool(result and result.is_error),
            # With an approver and no request, the tool had been allowed for the rest of the conversation.
            "decision": requests.get(key(number, call.id), "approved" if approver else None),
            "approver": approver,
        }

    for number, (calls, results) in enumerate(rounds, 1):
        yield [described(number, call, results.get(call.id)) for call in calls]


def _sources(record: TurnRecord) -> list[Json]:
    """What the answer cites, and what the model was told beside the question."""
    answers = [item.message for item in record.ordered_items if isinstance(item.message, AssistantMessage)]
    cited = dict.fromkeys(citation for answer in answers for citation in answer.citations)
    asked = {message.id for message in record.exchange.asked}
    told = [each for each in record.sources if each.id and not (each.kind == "message" and each.id in asked)]
    return [
        *({"kind": "citation", "name": each.title, "url": each.url or None} for each in cited),
        *({"kind": each.kind, "name": each.id, "url": None} for each in told),
    ]

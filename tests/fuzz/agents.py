"""Any AG-UI or A2A events end in text or in a declared fault, and leave a session in which the next question works."""

from contextlib import suppress
from dataclasses import asdict

from config.payloads import MALFORMED
from config.redaction import add_secrets
from gateway.backends.outside.a2a.task import TaskView
from gateway.backends.outside.a2a.wire import read_event
from gateway.backends.outside.ag_ui import interrupts
from gateway.backends.outside.ag_ui.run import Run
from gateway.backends.outside.ag_ui.thread import Thread
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import Output
from gateway.delivery.reply import Display, Reply
from gateway.store.agent_sessions import AgentSession
from gateway.store.codec import Codec
from gateway.tools.files import checked
from providers.http.framing import parse
from tests.fuzz.mutation import encoded, json_mutator

_SESSION = Codec(AgentSession)
_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "boolean"}}}
_INTERRUPTS = [{"id": "i", "toolCallId": "c"}, {"id": "j", "message": "a", "responseSchema": _SCHEMA}]
_MESSAGES = [
    {"id": "u", "role": "user", "content": [{"type": "text", "text": "a"}]},
    {"id": "m", "role": "assistant", "content": "b", "toolCalls": [_CALL]},
]
_AG_UI = [
    [
        {"type": "REASONING_MESSAGE_CONTENT", "delta": "a"},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "role": "assistant", "delta": "b"},
        {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "f", "parentMessageId": "m"},
        {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": '{"a":1}'},
        {"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": _INTERRUPTS}},
    ],
    [
        {"type": "STATE_SNAPSHOT", "snapshot": {"a": [1]}},
        {"type": "STATE_DELTA", "delta": [{"op": "move", "from": "/a/0", "path": "/b"}]},
        {"type": "MESSAGES_SNAPSHOT", "messages": _MESSAGES},
        {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "messageId": "r", "content": "a"},
        {"type": "CUSTOM", "name": "on_interrupt", "value": {"a": 1}},
        {"type": "RUN_FINISHED"},
    ],
]
_PARTS = [{"text": "a"}, {"data": {"b": 1}}, {"raw": "QUJD", "filename": "c", "mediaType": "a/b"}, {"url": "d"}]
_ARTIFACT = {"artifactId": "a", "parts": _PARTS}
_STATUS = {"state": "TASK_STATE_WORKING", "timestamp": "1", "message": {"messageId": "m", "parts": [{"text": "b"}]}}
_A2A = [
    [
        {"task": {"id": "t", "contextId": "c", "status": _STATUS, "artifacts": [_ARTIFACT]}},
        {"artifactUpdate": {"taskId": "t", "artifact": _ARTIFACT, "append": True}},
        {"kind": "status-update", "taskId": "t", "status": {"state": "input-required"}},
    ],
    [{"kind": "message", "parts": [{"kind": "file", "file": {"bytes": "QUJD", "name": "a", "mimeType": "a/b"}}]}],
]
_STREAMS = {b"ag_ui": list(map(encoded, _AG_UI)), b"a2a": list(map(encoded, _A2A))}
_MUTATORS = {protocol: json_mutator(seeds, ["/", "~"]) for protocol, seeds in _STREAMS.items()}
SEEDS = [b"%s %s" % (protocol, seed) for protocol, seeds in _STREAMS.items() for seed in seeds]


def mutate(data, random):
    protocol, _, events = data.partition(b" ")
    return b"%s %s" % (protocol, _MUTATORS[protocol](events, random))


def _stored(state):
    return _SESSION.load(_SESSION.dump(AgentSession(state=state))).state


def _read_ag_ui(events, output):
    run = Run(thread := Thread(), output)
    with suppress(AgentFault, *MALFORMED):
        for event in parse(events):
            run.read(event)
    try:
        thread = Thread(**_stored(asdict(thread)))
    except RecursionError:
        return  # It is malformed, and the session keeps its earlier thread.
    # What the client does with the stored thread before it can send the next question.
    for interrupt in thread.interrupts:
        if interrupts.is_approval(interrupt):
            interrupts.calls_for(interrupt, thread)
        else:
            interrupts.question_for(interrupt)
            interrupts.answered(interrupt, "a: 1")
    thread.add_question("Next", 2)
    thread.shorten(1000)
    thread.close_calls({interrupt.get("toolCallId") for interrupt in thread.interrupts})
    Run(thread, output).read({"type": "RUN_FINISHED"})


def _read_a2a(results, output):
    task = TaskView(output, {})
    with suppress(AgentFault, *MALFORMED):
        for event in filter(None, map(read_event, parse(results))):
            task.read(event)
        task.close_with(task.said)
    TaskView(output, _stored(task.shown))


async def check(data):
    protocol, _, events = data.partition(b" ")
    add_secrets(["a-secret"])
    reply, saved = Reply(Display("full")), [""]

    async def attach(file):
        checked(file)

    async def save(text):
        saved.append(text)

    output = Output(reply.on_event, attach, lambda note: None, save, reply.show_plan)
    (_read_ag_ui if protocol == b"ag_ui" else _read_a2a)(events, output)
    await output.flush()
    assert saved[-1] == output.text
    reply.segments(with_status=True)

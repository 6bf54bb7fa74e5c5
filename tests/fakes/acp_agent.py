"""An ACP agent in plain JSON-RPC lines, for what real agents do not do on demand.

A prompt's first word picks what it does, and its arguments switch capabilities on. It writes every message that it gets
to `received`, in its working directory.
"""

import base64
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

OPTIONS = [
    {"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]
prompts = {}
"""The id of each session's running prompt."""
deaf = set()
dropped = set()
costs = {}
MODES = {"currentModeId": "auto", "availableModes": [{"id": id, "name": id} for id in ("default", "plan", "auto")]}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def update(session, kind, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind} | fields})


def say(session, text, kind="agent_message_chunk"):
    update(session, kind, content={"type": "text", "text": text})


def end(session, reason="end_turn"):
    send(id=prompts.pop(session), result={"stopReason": reason})


def answer(session, word):
    if word == "many":
        for number in range(500):
            say(session, f"r1w{number} ")
    elif word == "environment":
        Path("environment").write_text(json.dumps(dict(os.environ)))
        say(session, f"My key is {os.environ['AGENT_KEY']}.")
    elif word == "dotenv":
        say(session, Path(".env").read_text())
    elif word == "rich":
        say(session, "Hmm.", "agent_thought_chunk")
        say(session, "Looking.")
        update(session, "tool_call", toolCallId="1", title="grep", status="in_progress")
        update(session, "tool_call_update", toolCallId="1", status="completed")
        say(session, "Found it.")
        blob = {"uri": "file:///work/big%20one.bin", "blob": base64.b64encode(b"\1" * 200_000).decode()}
        update(session, "agent_message_chunk", content={"type": "resource", "resource": blob})
    elif word == "plan":
        steps = {"Read": "completed", "Mend the parser": "in_progress", "Test": "pending"}
        update(session, "plan", entries=[{"content": c, "priority": "high", "status": s} for c, s in steps.items()])
        return
    elif word in ("ask", "edit"):
        call = {"toolCallId": "1", "title": "Delete it", "rawInput": {"path": "a.txt"}}
        if word == "edit":
            change = {"type": "diff", "path": "/a.txt", "newText": "".join(f"line {n}\n" for n in range(250))}
            call = {"toolCallId": "1", "title": "Write", "content": [change]}
        send(
            id=session,
            method="session/request_permission",
            params={"sessionId": session, "toolCall": call, "options": OPTIONS},
        )
        return
    elif word == "quiet":
        update(session, "tool_call", toolCallId="1", title="make", status="in_progress", rawInput={"target": "all"})
        time.sleep(2.5)
        update(session, "tool_call_update", toolCallId="1", status="completed", rawOutput="Built it.")
        say(session, "Made.")
    elif word == "freeze":
        time.sleep(300)
    elif word == "drop":
        dropped.add(session)
        say(session, "Dropping.")
    elif word == "flood":
        print("noise\n" * 5000, file=sys.stderr, flush=True)
        say(session, "x" * 40_000_000)
    elif word == "spend":
        costs[session] = costs.get(session, 0) + 0.25
        update(session, "usage_update", used=1, size=9, cost={"amount": costs[session], "currency": "USD"})
        send(method="quota/status_update", params={})
        say(session, "Spent.")
    elif word in ("hold", "deaf"):
        say(session, "Working on it.")
        deaf.update([session] if word == "deaf" else [])
        return
    elif word in ("die", "linger"):
        child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        Path("child").write_text(str(child.pid))
        say(session, "So far.")
        time.sleep(300 if word == "linger" else 0)
        sys.exit("raw trouble")
    elif word == "fail":
        send(id=prompts.pop(session), error={"code": -32603, "message": "raw trouble"})
        return
    elif word == "nonsense":
        print("not JSON", flush=True)
        send(id=prompts.pop(session), result={"raw trouble": 1})
        return
    else:
        say(session, f"Heard {word}.")
    end(session)


def handle(message):
    method, params = message.get("method"), message.get("params") or {}
    session = params.get("sessionId")
    if method == "initialize":
        capabilities = {"loadSession": "load" in sys.argv, "promptCapabilities": {"image": "images" in sys.argv}}
        capabilities["sessionCapabilities"] = {"close": {}} if "close" in sys.argv else {}
        meta = {"steering": {"supported": "steering" in sys.argv}}
        send(id=message["id"], result={"protocolVersion": 1, "agentCapabilities": capabilities, "_meta": meta})
    elif method in ("session/new", "session/load"):
        if session:
            dropped.discard(session)
            say(session, "Replayed history.")
        session = session or str(uuid4())
        send(id=message["id"], result={"sessionId": session} | ({"modes": MODES} if "modes" in sys.argv else {}))
        update(session, "available_commands_update", availableCommands=[{"name": "ship", "description": "Ship it"}])
    elif session in dropped:
        send(id=message["id"], error={"code": -32002, "message": "Session not found"})
    elif method in ("session/set_mode", "session/close"):
        send(id=message["id"], result={})
    elif method == "_session/steering" and params["prompt"][0]["text"].endswith("declined"):
        send(id=message["id"], error={"code": -32603, "message": "This turn cannot be steered"})
    elif method == "_session/steering" and params["prompt"][0]["text"].endswith("taken"):
        send(id=message["id"], result={"outcome": "injected"})
    elif method == "_session/steering":
        is_late = "late" in params["prompt"][0]["text"]
        say(session, "That was all." if is_late else "Steered.")
        end(session)
        send(id=message["id"], result={"outcome": "promptRequired" if is_late else "injected"})
    elif method == "session/prompt":
        prompts[session] = message["id"]
        answer(session, re.search(r"(?:^/|\[From .*\n\W?)(\w+)", params["prompt"][0]["text"])[1])
    elif method == "session/cancel" and session not in deaf:
        end(session, "cancelled")
    elif method is None and message["id"] in prompts:
        say(message["id"], f"You chose {message['result']['outcome'].get('optionId')}.")
        end(message["id"])


if __name__ == "__main__":
    for line in sys.stdin:
        with Path("received").open("a") as received:
            received.write(line)
        handle(json.loads(line))

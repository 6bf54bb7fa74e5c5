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
    elif word == "ask":
        call = {"toolCallId": "1", "title": "Delete it", "rawInput": {"path": "a.txt"}}
        send(
            id=session,
            method="session/request_permission",
            params={"sessionId": session, "toolCall": call, "options": OPTIONS},
        )
        return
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
        send(id=message["id"], result={"protocolVersion": 1, "agentCapabilities": capabilities})
    elif method == "session/new":
        send(id=message["id"], result={"sessionId": str(uuid4())})
    elif method == "session/load":
        say(session, "Replayed history.")
        send(id=message["id"], result={})
    elif method == "session/prompt":
        prompts[session] = message["id"]
        answer(session, re.search(r"\[From .*\n(\w+)", params["prompt"][0]["text"])[1])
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

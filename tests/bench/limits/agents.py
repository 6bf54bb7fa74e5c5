"""What outside agents send, and what is fetched from an agent's folder."""

import asyncio
import base64
import shutil
import subprocess
import sys
from functools import partial

from gateway.backends.outside import output
from gateway.backends.outside.acp.pipes import LOGGED_LINES_PER_MINUTE
from gateway.backends.outside.acp.sessions import MAX_IDLE_SESSIONS
from gateway.byte_budget import MB
from gateway.tools.files import MAX_FILE_BYTES
from gateway.tools.working_folder import changes
from gateway.tools.working_folder.files import MAX_UPLOADS_BYTES, UPLOADS
from tests.bench.limits.cap import outside_the_cap
from tests.bench.limits.replies import TOO_LARGE
from tests.bench.limits.trial import WAIT_S, together
from tests.daemon import until
from tests.fakes import acp_agent
from tests.fakes.platform import Place
from tests.fakes.remote_agent import FakeRemoteAgent

CHATS = {"acp": range(8_100_000, 8_100_200), "a2a": range(8_200_000, 8_200_040)}
PROGRAM = """
import base64, json, runpy, sys
agent = runpy.run_path(sys.argv[1])["handle"].__globals__
say, update = agent["say"], agent["update"]
open_sessions = set()

def answer(session, word):
    kind, size = word.split("_")
    size = int(size)
    open_sessions.add(session)
    if kind == "sessions":
        say(session, f"{len(open_sessions)} are open")
    elif kind == "errors":
        print("noise " * 10_000_000, *["noise"] * (size - 1), sep="\\n", file=sys.stderr, flush=True)
        say(session, "Done.")
    elif kind == "values":
        update(session, "tool_call", toolCallId="1", title="ls", status="completed", rawOutput=[0] * size)
        say(session, "Done.")
    elif kind == "text":
        for start in range(0, size, 10_000):
            say(session, ("word " * 1999 + "end\\n\\n")[: size - start])
    elif kind == "calls":
        for number in range(size):
            update(session, "tool_call", toolCallId=str(number), title="ls", status="completed")
        say(session, "Done.")
    else:
        blob = {"uri": "file:///a.bin", "blob": base64.b64encode(bytes(size)).decode()}
        update(session, "agent_message_chunk", content={"type": "resource", "resource": blob})
    agent["end"](session)

agent["answer"] = answer
for line in sys.stdin:
    # Each prompt has ended before anything more is read.
    if (message := json.loads(line)).get("method") != "session/cancel":
        agent["handle"](message)
    if message.get("method") == "session/close":
        open_sessions.discard(message["params"]["sessionId"])
"""
"""The fake agent, which answers a word such as `text_500` with so much of that kind."""


async def prepare(trial, stack):
    (folder := trial.daemon.home / "folder").mkdir()
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    program = await stack.enter_async_context(
        outside_the_cap(sys.executable, "-c", PROGRAM, acp_agent.__file__, "load", "close")
    )
    trial.servers["chats of agents"] = {agent: iter(each) for agent, each in CHATS.items()}
    remote = trial.servers["a2a"] = await stack.enter_async_context(FakeRemoteAgent())
    interface = {"url": f"{remote.url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    remote.card = {"supportedInterfaces": [interface]}
    rules = {str(chat): {"agent": agent} for agent, chats in CHATS.items() for chat in chats}
    agents = {
        "acp": program | {"type": "acp", "cwd": str(folder), "allow_everyone": True},
        "a2a": {"type": "a2a", "url": remote.url},
    }
    return {"agents": agents, "channels": {"bot": {"chats": rules, "approvers": "asker"}}}


async def ask_agent(trial, word, expected="", *, files=0, agent="acp", **options):
    seen = await trial.ask(word, next(trial.servers["chats of agents"][agent]), **options)
    return expected not in seen.shown if expected else TOO_LARGE in seen.shown or len(seen.files) != files


def largest_files(trial, people):
    return together(*(ask_agent(trial, f"file_{MAX_FILE_BYTES}", files=1) for _ in range(people)))


async def longest_answers(trial, people):
    """Each is whole, or is cut off with a notice."""
    chats = trial.servers["chats of agents"]["acp"]
    everyone = await asyncio.gather(*(trial.ask(f"text_{output.MAX_CHARS}", next(chats)) for _ in range(people)))
    whole = [seen for seen in everyone if TOO_LARGE not in seen.shown]
    return not whole or any(len(seen.files[0]) < output.MAX_CHARS - 2 for seen in whole)


async def idle_sessions(trial):
    """The session that asks is not idle. Those past the limit are closed when it begins."""
    for _ in range(MAX_IDLE_SESSIONS + 4):
        await ask_agent(trial, "text_1")
    seen = await trial.ask("sessions_0", next(trial.servers["chats of agents"]["acp"]))
    return int(seen.shown.split()[0]) not in (MAX_IDLE_SESSIONS, MAX_IDLE_SESSIONS + 1)


async def uploads(trial, *, too_many_bytes):
    """An older upload leaves just enough room for the new one, or too little."""
    shutil.rmtree(folder := trial.daemon.home / "folder" / UPLOADS, ignore_errors=True)
    folder.mkdir()
    with (older := folder / "older").open("wb") as file:
        file.truncate(MAX_UPLOADS_BYTES - MB + too_many_bytes)
    await ask_agent(trial, "text_1", file=("a.bin", "application/octet-stream", bytes(MB)))
    return len(list(folder.glob("*-a.bin"))) != 1 or older.exists() == bool(too_many_bytes)


async def standard_error(trial):
    """The first line has 60 MB."""
    is_wrong = await ask_agent(trial, f"errors_{2 * LOGGED_LINES_PER_MINUTE}", "Done.")
    return is_wrong or trial.daemon.log.count("agent stderr") != LOGGED_LINES_PER_MINUTE


def inputs(trial):
    chats, folder, asked = trial.servers["chats of agents"], trial.daemon.home / "folder", partial(ask_agent, trial)

    async def from_a2a(size, expected="", people=1):
        parts = [{"raw": base64.b64encode(bytes(size)).decode(), "filename": "a.bin"}]
        trial.servers["a2a"].script = [{"result": {"message": {"role": "ROLE_AGENT", "parts": parts}}}] * people
        return await together(*(asked("send", expected, files=1, agent="a2a") for _ in range(people)))

    async def fetched(command, sizes, expected=""):
        """The folder has files of these sizes. With nothing `expected`, one file is to come and none be left out."""
        for old in folder.glob("*.txt"):
            old.unlink()
        for number, size in enumerate(sizes):
            (folder / f"{number}.txt").write_bytes((b"some words\n" * (size // 11 + 1))[:size])
        await trial.platform.say(command, Place(chat := next(chats["acp"])), user=chat)
        await until(lambda: trial.seen(chat).shown if expected else trial.seen(chat).files, WAIT_S)
        return expected not in trial.seen(chat).shown if expected else "left out" in trial.seen(chat).shown

    return {
        "an agent's answer of 2 million characters": lambda: asked(f"text_{output.MAX_CHARS}", files=1),
        "an agent's answer of one character more": lambda: asked(f"text_{output.MAX_CHARS + 1}", TOO_LARGE),
        "fifty answers of 2 million from an agent": lambda: longest_answers(trial, people=50),
        "an agent's 5,000 tool calls": lambda: asked(f"calls_{output.MAX_TOOL_CALLS}"),
        "an agent's 5,001 tool calls": lambda: asked(f"calls_{output.MAX_TOOL_CALLS + 1}", TOO_LARGE),
        "an agent's file of 25 MB": lambda: asked(f"file_{MAX_FILE_BYTES}", files=1),
        "an agent's file of one byte more": lambda: asked(f"file_{MAX_FILE_BYTES + 1}", "limit of 25 MB"),
        "ten files of 25 MB from an agent": lambda: largest_files(trial, people=10),
        "an agent's line with a file of 29.9 MB": lambda: asked("file_29900000", "limit of 25 MB"),
        "an agent's line with a file of 30 MB": lambda: asked("file_30000000", "broke off"),
        "an agent's line of 245,000 values": lambda: asked("values_245000", "Done."),
        "an agent's line of 250,000 values": lambda: asked("values_250000", "broke off"),
        "16 idle sessions, and more": lambda: idle_sessions(trial),
        "500 MB of uploads": lambda: uploads(trial, too_many_bytes=0),
        "uploads of one byte more": lambda: uploads(trial, too_many_bytes=1),
        "300 lines of standard error, and more": lambda: standard_error(trial),
        "an A2A file of 6 MB": lambda: from_a2a(6 * MB),
        "thirty A2A files of 6 MB": lambda: from_a2a(6 * MB, people=30),
        "an A2A file of 6.3 MB": lambda: from_a2a(6_300_000, TOO_LARGE),
        "`/get` of 25 MB": lambda: fetched("/get 0.txt", [MAX_FILE_BYTES]),
        "`/get` of one byte more": lambda: fetched("/get 0.txt", [MAX_FILE_BYTES + 1], "limit of 25 MB"),
        "`/diff` of 200 files": lambda: fetched("/diff", [100] * changes.MAX_FILES),
        "`/diff` of 201 files": lambda: fetched("/diff", [100] * (changes.MAX_FILES + 1), "too many: 1."),
        "`/diff` of 20 files of 1 MB": lambda: fetched("/diff", [MB] * 20),
        "`/diff` of 21 such files, and one of a byte more": lambda: fetched(
            "/diff", [MB + 1, *[MB] * 21], "too many: 2."
        ),
    }

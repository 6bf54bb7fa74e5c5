"""Tools, schedules, the web chat, knowledge and the configuration."""

import asyncio
import json
import re
import sys
from functools import partial

import aiohttp
from aiohttp import web
from mcp import types

from channels.web import inbound
from config.loading import document, dotenv, variables
from gateway.byte_budget import MB
from gateway.knowledge import files as knowledge_files
from gateway.knowledge.folder import MAX_DOCUMENT_CHARS
from gateway.tools.built_in import fetch, memory, schedules
from gateway.tools.files import MAX_FILE_BYTES
from gateway.tools.mcp.server import MAX_INSTRUCTION_CHARS
from tests.bench.limits.cap import outside_the_cap
from tests.bench.limits.trial import WAIT_S
from tests.channels.web.site import Visitor, upload
from tests.daemon import DRAFTWIRE, until
from tests.fakes import mcp_server
from tests.fakes.model import Answer
from tests.fakes.server import LoopbackServer

ATTACHED = "is attached"
SCHEDULED = "is set for"
YEAR_S = 366 * 86_400
TOOLS = '''
import uuid
from draftwire import File

def make(size: int, count: int = 1):
    """Gives files."""
    return [File(f"{n}.bin", uuid.uuid4().bytes.ljust(size)) for n in range(count)]

def write(size: int):
    """Gives a text."""
    return "x" * size
'''


class Pages(LoopbackServer):
    def routes(self):
        return [web.get("/page/{size}", self.page), web.get("/hop/{left}", self.hop)]

    async def page(self, request):
        size = int(request.match_info["size"])
        return web.Response(body=("🙂".encode() + b"<p>a few words" * (size // 14))[:size], content_type="text/html")

    async def hop(self, request):
        left = int(request.match_info["left"])
        raise web.HTTPFound(f"/hop/{left - 1}" if left > 1 else "/page/100")


def remote_server():
    server = mcp_server.build(instructions="i" * (MAX_INSTRUCTION_CHARS - 1) + "jk")

    @server.tool()
    def fill(size: int, start: str = ""):
        """Give a text."""
        return start.ljust(size, "x")

    @server.tool()
    def count(values: int):
        """Give many values."""
        return types.CallToolResult(content=[], structured_content={"all": [0] * values})

    return server


async def prepare(trial, stack):
    """Gives the sections of the configuration that these inputs need."""
    home, start = trial.daemon.home, stack.enter_async_context
    trial.servers["pages"] = await start(Pages())
    program = await start(outside_the_cap(sys.executable, mcp_server.__file__))
    mcp_url = await start(mcp_server.serving(lambda address: remote_server().streamable_http_app()))
    (home / "made.py").write_text(TOOLS)
    (home / "docs").mkdir()
    names = [
        "make",
        "write",
        "local_export",
        "remote_export",
        "remote_fill",
        "remote_count",
        "fetch_url",
        "send_file",
        "schedule_create",
        "memory_save",
    ]
    agent = {"tools": names, "tool_policy": dict.fromkeys(names, "allow"), "knowledge": ["docs"]}
    return {
        "agents": {"default": agent},
        "knowledge": {"docs": {"path": "docs"}},
        "channels": {"web": {"type": "web"}},
        "tools": {
            "python": {"make": "made.py:make", "write": "made.py:write"},
            "mcp": {"local": program, "remote": {"url": f"{mcp_url}/mcp"}},
            "fetch_url": {"allow_networks": ["127.0.0.1/32"]},
        },
    }


async def in_web_chat(trial, expected, text="read", files=(), people=1):
    async def send():
        async with Visitor() as visitor:
            await visitor.connect(trial.daemon)
            receipt = await visitor.say(text, files=list(files))
            if receipt["type"] == "stored":
                await visitor.next(lambda event: event.get("buttons") == [])
            return receipt["type"] != expected

    return sum(await asyncio.gather(*(send() for _ in range(people))))


async def in_knowledge(trial, size, *, unreadable):
    """Adds a file of this size to the folder, and searches once it has been read."""
    folder = trial.daemon.home / "docs"
    (hidden := folder / ".new").write_bytes((b"zebra " + b"some words\n" * (size // 11))[:size].ljust(size))
    hidden.rename(folder / f"{size}.txt")
    count = len(list(folder.iterdir()))

    async def indexed():
        async with aiohttp.request("GET", f"{trial.daemon.url}/status.json") as response:
            return re.search(rf"(\d+) of {count} files are indexed", await response.text())

    is_skipped = int((await until(indexed, WAIT_S))[1]) < count
    return (is_skipped != unreadable) + await trial.tool("knowledge_search", "zebra some", query="zebra")


async def checked(trial, expected, *, padding=0, extra="", env_lines=0):
    """Runs `draftwire check` on a small file, which is padded to this size. `expected` is None for a good one."""
    (folder := trial.daemon.home / "checked").mkdir(exist_ok=True)
    good = f"providers: {json.dumps(trial.daemon.config['providers'])}\nagents: {{default: {{provider: main}}}}\n"
    text = f"{good}channels: {{web: {{type: web}}}}\n{extra}\n#"
    (folder / "draftwire.yaml").write_text(text.ljust(padding, "x"))
    (folder / ".env").write_text("\n".join(f"NAME_{n}=1" for n in range(env_lines)))
    output = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        *trial.daemon.launcher, DRAFTWIRE, "check", cwd=folder, env=trial.daemon.env, **output
    )
    with trial.beside(process.pid):
        said, _ = await process.communicate()
    return process.returncode != 0 if expected is None else expected not in said.decode()


def aliases(thousands):
    return f"other: [&a [{'0,' * 998}0]{', *a' * (thousands - 1)}]"


def largest_files(trial, tool, people):
    return trial.tool(tool, ATTACHED, size=MAX_FILE_BYTES, people=people)


async def instructions(trial):
    asked = (await trial.ask()).asked
    return "i" * (MAX_INSTRUCTION_CHARS - 1) + "j" not in asked or "ijk" in asked


async def facts(trial):
    """Gives the model the most facts to save, and one more. Each differs, since a repeated one is not saved again."""
    calls = [("memory_save", {"text": str(n).ljust(memory.MAX_FACT_CHARS, "x")}) for n in range(memory.MAX_FACTS + 1)]
    trial.model.script = [Answer(calls=calls)]
    asked = (await trial.ask()).asked
    return (asked.count("Saved as fact"), asked.count("which is the limit")) != (memory.MAX_FACTS, 1)


def long_aliases(mebibytes):
    return f"other: [&a {'x' * 2**19}{', *a' * (2 * mebibytes - 1)}]"


def inputs(trial):
    pages = trial.servers["pages"]
    tool, chat, check = trial.tool, partial(in_web_chat, trial), partial(checked, trial)
    page, large, depth = f"{pages.url}/page", MAX_FILE_BYTES, document.MAX_DEPTH
    schedule = partial(tool, "schedule_create", in_s=3600)
    longest, years = "x" * schedules.MAX_CHARS, schedules.MAX_YEARS_AHEAD * YEAR_S
    typed, fact = "🙂" + "x" * (inbound.MAX_TEXT_CHARS - 1), "x" * memory.MAX_FACT_CHARS
    return {
        "a tool's text of 30,000 characters": lambda: tool("write", "x" * 30_000, size=30_000),
        "a tool's text of 10 million": lambda: tool("write", "[Truncated", size=10 * MB, people=4),
        "six files of 25 MB from a Python tool": lambda: tool("make", ATTACHED, size=large, people=6),
        "a tool's file of one byte more": lambda: tool("make", "limit of 25 MB", size=large + 1),
        "11 files from one call": lambda: tool("make", "first 10 of 11", size=10, count=11),
        "21 files in one reply": lambda: tool("make", ATTACHED, size=10, times=21, last="at most 20"),
        "six files of 25 MB from an MCP program": lambda: tool("local_export", ATTACHED, size=large, people=6),
        "six files of 25 MB from MCP over HTTP": lambda: tool("remote_export", ATTACHED, size=large, people=6),
        "twenty files of 5 MB from an MCP program": lambda: tool("local_export", ATTACHED, size=5 * MB, people=20),
        "twenty files of 5 MB from MCP over HTTP": lambda: tool("remote_export", ATTACHED, size=5 * MB, people=20),
        "an MCP file of one byte more": lambda: tool("remote_export", "limit of 25 MB", size=large + 1),
        "an MCP result of over 50 MB": lambda: tool("remote_export", "limit of 100 MB", size=38 * MB),
        "a program's result of 200 MB": lambda: tool("local_export", "limit of 100 MB", size=150 * MB),
        "MCP texts of 39 million characters": lambda: tool("remote_fill", "[Truncated", size=39 * MB, people=3),
        "MCP texts of 9.9 million with an emoji": lambda: tool(
            "remote_fill", "[Truncated", size=9_900_000, start="🙂", people=3
        ),
        "such a text of 10 million": lambda: tool("remote_fill", "limit of 100 MB", size=10 * MB, start="🙂"),
        "MCP results of 245,000 values": lambda: tool("remote_count", "[Truncated", values=245_000, people=3),
        "an MCP result of 250,000 values": lambda: tool("remote_count", "limit of 100 MB", values=250_000),
        "MCP instructions of one character over 8,000": lambda: instructions(trial),
        "50 facts of 400 characters, and one more": lambda: facts(trial),
        "ten fetched pages of 2 MB": lambda: tool("fetch_url", "few words", url=f"{page}/{fetch.MAX_BYTES}", people=10),
        "a fetched page of one byte more": lambda: tool(
            "fetch_url", "Only the first", url=f"{page}/{fetch.MAX_BYTES + 1}"
        ),
        "a page behind 5 redirects": lambda: tool("fetch_url", "few words", url=f"{pages.url}/hop/5"),
        "a page behind 6 redirects": lambda: tool("fetch_url", "more than 5", url=f"{pages.url}/hop/6"),
        "a file of 1.9 MB that the model writes": lambda: tool(
            "send_file", ATTACHED, name="a", content="x" * 1_900_000
        ),
        "a fact of one character over 400": lambda: tool("memory_save", "at most 400", text=fact + "x"),
        "20 schedules of 4,000 characters, and one more": lambda: schedule(
            SCHEDULED, text=longest, times=21, last="may have 20"
        ),
        "a schedule of one character more": lambda: schedule("at most 4000", text=longest + "x"),
        "a schedule 10 years ahead": lambda: schedule(SCHEDULED, text="a", in_s=years - 60),
        "a schedule further ahead": lambda: schedule("10 years", text="a", in_s=years + 60),
        "a schedule every 15 minutes": lambda: schedule(SCHEDULED, text="a", in_s=None, cron="*/15 * 1 1 *"),
        "a schedule every 14 minutes": lambda: schedule("15 minutes apart", text="a", in_s=None, cron="0,14 * * * *"),
        "ten web messages of 100,000 characters": lambda: chat("stored", typed, people=10),
        "a web message of one character more": lambda: chat("refused", typed + "x"),
        "five web messages with 10 files of 1 MB": lambda: chat(
            "stored", files=[upload("a", b"x" * MB)] * 10, people=5
        ),
        "a web message with 11 files": lambda: chat("refused", files=[upload("a", b"x")] * 11),
        "a web message with a file of over 10 MB": lambda: chat("refused", files=[upload("a", b"x" * (10 * MB + 1))]),
        "a knowledge file of 4 million characters": lambda: in_knowledge(trial, MAX_DOCUMENT_CHARS, unreadable=False),
        "a knowledge file of 50 MB": lambda: in_knowledge(trial, knowledge_files.MAX_FILE_BYTES, unreadable=False),
        "a knowledge file of one byte more": lambda: in_knowledge(
            trial, knowledge_files.MAX_FILE_BYTES + 1, unreadable=True
        ),
        "a configuration of 1 MiB with a .env of 5,000 lines": lambda: check(
            None, padding=variables.MAX_FILE_BYTES, env_lines=dotenv.MAX_LINES
        ),
        "a configuration of one byte more": lambda: check("1 MiB", padding=variables.MAX_FILE_BYTES + 1),
        "a .env of one line more": lambda: check("5,000 lines", env_lines=dotenv.MAX_LINES + 1),
        # Within the limits the file is read far enough to name its unknown key.
        "99,000 values, and 40 levels": lambda: check(
            "other", extra=f"{aliases(99)}\ndeep: {'[' * depth}{']' * depth}"
        ),
        "101,000 values": lambda: check("100,000 values", extra=aliases(101)),
        "15 MiB of text through aliases": lambda: check("other", extra=long_aliases(15)),
        "17 MiB of text through aliases": lambda: check("16 MiB", extra=long_aliases(17)),
        "41 levels": lambda: check("40 levels", extra=f"deep: {'[' * (depth + 1)}{']' * (depth + 1)}"),
    }

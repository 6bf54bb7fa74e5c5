"""A platform in memory and a reply to write on it, for the engine's tests on a virtual clock."""

import asyncio
import hashlib
import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from channels.base import Button, Channel, Content
from channels.contract.bot import channel_for
from channels.errors import Gone, NativeRefused, OutcomeUnknown, RetryAfter, Unchanged
from channels.files import File, StoredFile
from channels.inbound import Route
from channels.slack.adapter import STREAM_LASTS_S
from channels.telegram.adapter import DRAFT_LASTS_S
from channels.web.settings import WebSettings
from gateway.agent.events import (
    MessageEnd,
    MessageUpdate,
    ToolEnd,
    ToolStart,
)
from gateway.delivery.outlet import Outlet
from gateway.delivery.reply import Display, Reply
from gateway.delivery.writer import Style, Writer
from gateway.store.codec import PROGRESS
from gateway.store.progress import Progress
from providers.events import StreamEvent
from providers.messages import AssistantMessage, TextContent, ToolCall, ToolResultMessage
from tests.conftest import fake_platform
from tests.virtual_time import now

LOST = "lost"
"""A fault: the call takes effect, and its answer never arrives."""
STOP = Button("Stop", "/stop")
BLOBS = {}


@dataclass
class Call:
    at: float
    op: str
    route: Route
    text: str
    message_id: str | None
    outcome: str = "ok"


@cache
def adapter(platform):
    """The real adapter, never opened. The stage takes its dialect, limits and lifetimes from it."""
    fake = fake_platform(platform)
    fake.url = "http://127.0.0.1:1"
    return channel_for(fake)


def stored(name, content=None, **fields):
    """A file in the store, which `load` finds."""
    content = content or name.encode()
    BLOBS[blob := hashlib.sha256(content).hexdigest()] = content
    return StoredFile(blob, name, "text/plain", len(content), **fields)


class Stage(Channel):
    supports_buttons = True

    def __init__(self, platform="telegram", *, limits=None, native=None, idempotent=False):
        super().__init__("stage", WebSettings())
        real = adapter(platform)
        self.platform, self.dialect = platform, real.dialect
        self.idempotent_sends, self._limits, self._native = idempotent, limits or real.limits, native
        self.chats = defaultdict(dict)
        self.streams, self.drafts, self.tools = {}, {}, {}
        self.calls, self.stored_pauses = [], []
        self.fault = lambda call: None
        self.latency = lambda op: 0.025
        self.check = lambda content: None
        self.outlet = Outlet(self, self._store_pause)
        self._ids, self._nonces, self._counted = itertools.count(1), {}, defaultdict(list)

    def fail(self, op, fault, *, times=1, skip=0):
        seen, before = itertools.count(), self.fault
        self.fault = lambda call: fault if call.op == op and skip <= next(seen) < skip + times else before(call)

    def texts(self, chat="1"):
        return [shown.text or shown.plain for shown in self.chats[chat].values() if isinstance(shown, Content)]

    def files(self, chat="1"):
        return [shown for shown in self.chats[chat].values() if isinstance(shown, File)]

    def outline(self, chat="1"):
        """The whole chat in order, with each file as its name in brackets."""
        return [f"[{shown.name}]" if isinstance(shown, File) else shown.plain for shown in self.chats[chat].values()]

    def made(self, *ops, chat=None):
        return [call for call in self.calls if call.op in ops and chat in (None, call.route.chat)]

    def refused_for_rate(self):
        return [call for call in self.calls if call.outcome == "RetryAfter"]

    async def open(self):
        return "stage"

    async def close(self):
        pass

    async def listen(self, sink, commands):
        raise NotImplementedError

    def limits(self, op, route):
        return self._limits(op, route)

    def draft_lasts_s(self, route):
        return DRAFT_LASTS_S if self._native == "draft" else 0

    def stream_lasts_s(self, route):
        return STREAM_LASTS_S if self._native == "stream" else 0

    async def send(self, route, content, nonce):
        def apply():
            if not self.idempotent_sends or nonce not in self._nonces:
                self._nonces[nonce] = self._show(route, str(next(self._ids)), content)
                self.drafts.pop(route.chat, None)
            return self._nonces[nonce]

        return await self._call("send", route, content.plain, apply)

    async def send_file(self, route, file, nonce):
        def apply():
            if not self.idempotent_sends or nonce not in self._nonces:
                self._nonces[nonce] = str(next(self._ids))
                self.chats[route.chat][self._nonces[nonce]] = file
            return self._nonces[nonce]

        return await self._call("send_file", route, file.name, apply)

    async def edit(self, route, message_id, content):
        def apply():
            if message_id in self.streams:
                raise NativeRefused("still streaming")
            assert isinstance(self._existing(route, message_id), Content), "a file's message is never edited"
            if self._existing(route, message_id) == content:
                raise Unchanged
            self._show(route, message_id, content)

        await self._call("edit", route, content.plain, apply, message_id)

    async def delete(self, route, message_id):
        await self._call("delete", route, "", lambda: self._existing(route, message_id) and self.remove(message_id))

    async def typing(self, route, status):
        await self._call("typing", route, status, lambda: None)

    async def draft(self, route, draft_id, content):
        def apply():
            self.check(content)
            self.drafts[route.chat] = content

        await self._call("draft", route, content.plain, apply)

    async def start_stream(self, route, update):
        text, tools = update.added, update.tools
        assert update.text == text

        def apply():
            self.streams[message_id := str(next(self._ids))] = now() + 300
            self.chats[route.chat][message_id] = Content("", "")
            return self._append(route, message_id, text, tools)

        return await self._call("start_stream", route, text, apply)

    async def append_stream(self, route, message_id, update):
        text, tools = update.added, update.tools
        assert update.text.endswith(text) and update.sequence > 1
        await self._call("append_stream", route, text, lambda: self._append(route, message_id, text, tools))

    async def stop_stream(self, route, message_id, update):
        text, tools = update.added, update.tools
        await self._call(
            "stop_stream", route, text, lambda: self.streams.pop(self._append(route, message_id, text, tools))
        )

    def remove(self, message_id, chat="1"):
        self.streams.pop(message_id, None)
        del self.chats[chat][message_id]

    def _existing(self, route, message_id):
        if message_id not in self.chats[route.chat]:
            raise Gone
        return self.chats[route.chat][message_id]

    def _show(self, route, message_id, content):
        self.check(content)
        self.chats[route.chat][message_id] = content
        return message_id

    def _append(self, route, message_id, text, tools):
        whole = self._existing(route, message_id).text + text
        if now() >= self.streams.get(message_id, 0):
            self.streams.pop(message_id, None)
            raise NativeRefused("not streaming")
        self.tools |= {tool.name: tool.state for tool in tools}
        self.chats[route.chat][message_id] = Content(whole, whole)
        return message_id

    async def _call(self, op, route, text, apply, message_id=None):
        await asyncio.sleep(self.latency(op))
        self.calls.append(call := Call(now(), op, route, text, message_id))
        try:
            fault = self.fault(call)
            if isinstance(fault, Exception):
                raise fault
            self._count(op, route)
            result = call.message_id = apply()
            if fault == LOST:
                raise OutcomeUnknown
            return result
        except Exception as error:
            call.outcome = type(error).__name__
            raise
        finally:
            await asyncio.sleep(self.latency(op))

    def _count(self, op, route):
        for limit in self.limits(op, route):
            times = self._counted[limit]
            if len(times) >= limit.calls and times[-limit.calls] > now() - limit.seconds:
                raise RetryAfter(times[-limit.calls] + limit.seconds - now(), limit.scope)
        for limit in self.limits(op, route):
            self._counted[limit].append(now())

    async def _store_pause(self, scope, seconds):
        self.stored_pauses.append((scope, seconds))


class Speaker:
    """Plays the agent's part in a reply."""

    def __init__(self, display=None):
        self.reply = Reply(display or Display(), (STOP,))
        self._said = []

    def delta(self, text, kind="text_delta"):
        self._said += [text] * (kind == "text_delta")
        self.reply.on_event(MessageUpdate(StreamEvent(kind, 0, text)))

    async def say(self, deltas, gap_s=0.025):
        for text in deltas:
            self.delta(text)
            await asyncio.sleep(gap_s)

    def end(self, *calls, stop_reason="stop", discarded=False):
        message = AssistantMessage([TextContent("".join(self._said)), *calls], stop_reason)
        self.reply.on_event(MessageEnd(message, discarded=discarded))
        self._said = []

    async def use_tool(self, seconds, name="lookup"):
        self.end(call := ToolCall(f"call{now()}", name, {"hidden": "argument"}))
        self.reply.on_event(ToolStart(call))
        await asyncio.sleep(seconds)
        self.reply.on_event(ToolEnd(call, result=ToolResultMessage(call.id, name, [])))


class Live(Speaker):
    """A reply with its writer at work."""

    def __init__(self, stage, route=None, *, display=None, progress=None, id="", mode="partial", **style):
        super().__init__(display)
        self.route = route or Route("1", private=True)
        self.progress = progress or Progress()
        style = Style(mode, answering=True, **style)
        self.loads = []
        id += repr(self.route)
        self.writer = Writer(stage.outlet, self.route, self.reply, style, id, self.progress, self._save, self._load)
        self.task = asyncio.create_task(self.writer.run())

    async def finish(self):
        self.end()
        self.reply.finish()
        return await self.task

    async def _save(self, progress):
        self.progress = PROGRESS.load(PROGRESS.dump(progress))

    async def _load(self, file):
        self.loads.append(file.name)
        return BLOBS[file.blob]

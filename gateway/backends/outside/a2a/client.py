"""Sends a question to an A2A agent, and follows its task until that ends or needs a person."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from uuid import uuid4

import aiohttp
import structlog
from yarl import URL

from config.language import tr
from config.payloads import MALFORMED, Json
from config.schema.agents import AgentSettings
from gateway.backends.outside.a2a.task import ENDED, WAITING, TaskView
from gateway.backends.outside.a2a.wire import AgentCard, Event, Method, read_card, read_event
from gateway.backends.outside.call import AgentCall
from gateway.backends.outside.consent import APPROVAL_PATTERN
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import Output
from gateway.backends.outside.remote import Remote
from gateway.byte_budget import MemoryBudget
from gateway.tools.context import CONTEXT_KEY
from gateway.turn.approvals.requests import UNNAMED
from providers.messages import ToolCall

CARD_PATHS = (".well-known/agent-card.json", ".well-known/agent.json")
CARD_LASTS_S = 300.0
TASK_NOT_FOUND = -32001
CANCEL_TIMEOUT_S = 3.0
FASTEST_POLL_S, SLOWEST_POLL_S = 0.3, 3.0
MAX_FAILED_POLLS = 5
log = structlog.get_logger()


class TaskGone(AgentFault):
    pass


class Client:
    def __init__(self, name: str, settings: AgentSettings, memory: MemoryBudget) -> None:
        self.name = name
        self.settings = settings
        self._remote = Remote(settings)
        self._card: AgentCard | None = None
        self._card_expires_at = 0.0

    async def describe(self) -> str:
        """Asking for a task that does not exist tries the endpoint and the headers, and starts no work."""
        card = await self._read_card()
        try:
            await self._get(str(uuid4()))
        except TaskGone:
            log.debug("the agent's endpoint answers", agent=self.name)
        return f"{card.name} answers in A2A {card.version}, {'with' if card.streams else 'without'} streaming"

    async def accepts(self, media_type: str) -> bool:
        return (await self._read_card()).accepts(media_type)

    async def answer(self, call: AgentCall) -> None:
        session = call.session
        shown, card = session.state.get("waiting"), await self._read_card()
        if not (asking := shown and call.is_from_person and await self._open_question(session.task)):
            session.task, shown = "", {}
        words = call.words if asking else call.question
        # No pattern can know every wording of a request, so any question may be one.
        if asking and not await call.may_answer(asking.said.text):
            words = "no"
        session.state = {"before": shown}
        task = TaskView(call.output, shown or {})
        if asking:
            task.mark_answered(asking.stamp)
        async with self._following(call, task):
            async with call.files(card.accepts) as files:
                message = card.message(words, files, _message_fields(call))
                await call.hand_over()
                response = await self._post("stream" if card.streams else "send", message)
                del message
            await self._read_stream(call, task, response)
            await self._finish(call, task)

    async def rejoin(self, call: AgentCall) -> None:
        task = TaskView(call.output, call.session.state.get("before", {}))
        async with self._following(call, task):
            await self._finish(call, task)

    async def close(self) -> None:
        await self._remote.close()

    @asynccontextmanager
    async def _following(self, call: AgentCall, task: TaskView) -> AsyncIterator[None]:
        """A task runs on when its connection closes, so one that nobody will follow any more is cancelled."""
        try:
            yield
        except (Exception, asyncio.CancelledError):
            if not call.will_be_recovered:
                task_id = call.session.task
                call.session.task = ""
                call.session.state = {}
                if task_id and task.state not in ENDED:
                    await self._cancel(task_id)
                # The agent may have been replaced by one with another card.
                self._card = None
            raise

    async def _finish(self, call: AgentCall, task: TaskView) -> None:
        session = call.session
        await self._poll(call, task)
        approval = re.compile(self.settings.approval_pattern or APPROVAL_PATTERN)
        while task.state == "input-required" and approval.search(task.said):
            session.state = {"before": task.begin_new_message()}
            await call.save_session()
            [granted] = await call.approve([ToolCall(str(uuid4()), UNNAMED, {"question": task.said})])
            task.mark_answered()
            card = await self._read_card()
            message = card.message("yes" if granted else "no", (), _message_fields(call))
            await self._read_stream(call, task, await self._post("stream" if card.streams else "send", message))
            await self._poll(call, task)
        if task.state in ("failed", "canceled", "rejected"):
            raise AgentFault("declined" if task.state == "rejected" else "failed", f"task {task.state}: {task.said}")
        if task.state == "completed":
            task.close_with(task.said)
        elif task.state == "auth-required" and not task.said:
            raise AgentFault("unauthorised", "the task needs authentication")
        else:
            task.close_with(task.said, otherwise=tr("The agent needs more from you. Your next message goes to it."))
        # What a crash would have to rejoin stays as it is, because this turn has not been stored yet.
        session.state = {"before": session.state.get("before", {}), "waiting": task.state != "completed" and task.shown}

    async def _read_stream(self, call: AgentCall, task: TaskView, response: aiohttp.ClientResponse) -> None:
        session = call.session
        try:
            async with aclosing(self._events(response, call.output)) as events:
                async for event in events:
                    known = session.id, session.task
                    session.id = event.context or session.id
                    session.task = event.task or session.task
                    if (session.id, session.task) != known:
                        await call.save_session()
                    task.read(event)
                    if not task.is_running:
                        return
        except AgentFault as fault:
            if fault.kind != "broke_off" or not session.task:
                raise

    async def _poll(self, call: AgentCall, task: TaskView) -> None:
        """Follows a task that has no stream. Subscribing again would lose what came in between, in 0.3."""
        if task.is_running and not call.session.task:
            raise AgentFault("broke_off", "its answer ended with neither a task nor a message")
        previous: Event | None = None
        event: Event | None
        changed_at, failures = time.monotonic(), 0
        while task.is_running:
            try:
                event, failures = await self._get(call.session.task, call.output), 0
            except TaskGone as gone:
                raise AgentFault("broke_off", gone) from None
            except AgentFault as fault:
                event, failures = previous, failures + 1
                if fault.kind not in ("unreachable", "broke_off") or failures == MAX_FAILED_POLLS:
                    raise
            if event and event != previous:
                previous, changed_at = event, time.monotonic()
                task.read(event)
            quiet_s = time.monotonic() - changed_at
            if quiet_s > self.settings.idle_timeout_s:
                raise AgentFault("silent", f"its task did not change for {quiet_s:.0f} s (idle_timeout_s)")
            if task.is_running:
                await asyncio.sleep(min(max(FASTEST_POLL_S, quiet_s / 2), SLOWEST_POLL_S))

    async def _open_question(self, task_id: str) -> Event | None:
        """None if the agent has forgotten the task since, or has given up waiting."""
        try:
            event = await self._get(task_id)
        except TaskGone:
            return None
        return event if event.state in WAITING else None

    async def _get(self, task_id: str, output: Output | None = None) -> Event:
        return await self._call("get", {"id": task_id, "historyLength": 0}, output)

    async def _cancel(self, task_id: str) -> None:
        try:
            await asyncio.wait_for(self._call("cancel", {"id": task_id}), CANCEL_TIMEOUT_S)
        except (AgentFault, TimeoutError, *MALFORMED) as error:
            log.warning("the agent did not confirm a cancellation", agent=self.name, cause=str(error))

    async def _call(self, method: Method, params: Json, output: Output | None = None) -> Event:
        async with aclosing(self._events(await self._post(method, params), output)) as events:
            async for event in events:
                return event
        raise AgentFault("malformed", "its answer holds no task")

    async def _post(self, method: Method, params: Json) -> aiohttp.ClientResponse:
        card = await self._read_card()
        # The headers are for the configured host alone. Besides, a card often names a host that only the agent knows.
        endpoint = self._remote.url.join(URL(card.endpoint))
        url = self._remote.url.with_path("/" + endpoint.raw_path.lstrip("/"), encoded=True).with_query(endpoint.query)
        accept = "text/event-stream" if method == "stream" else "application/json"
        headers = {"A2A-Version": card.version, "Accept": accept}
        return await self._remote.request("POST", url, card.request(method, params), headers)

    async def _events(self, response: aiohttp.ClientResponse, output: Output | None) -> AsyncGenerator[Event]:
        async with aclosing(self._remote.payloads(response, output)) as payloads:
            async for payload in payloads:
                if error := payload.get("error"):
                    is_gone = isinstance(error, dict) and error.get("code") == TASK_NOT_FOUND
                    raise (TaskGone if is_gone else AgentFault)("failed", error)
                if event := read_event(payload["result"]):
                    yield event

    async def _read_card(self) -> AgentCard:
        if self._card and time.monotonic() < self._card_expires_at:
            return self._card
        base = self._remote.url
        places = [base] if base.suffix == ".json" else [base / path for path in CARD_PATHS]
        for place in places:
            response = await self._remote.request("GET", place)
            if response.status != 404 or place is places[-1]:
                break
            response.close()
        try:
            [document] = [payload async for payload in self._remote.payloads(response)]
            self._card = read_card(document)
            self._card_expires_at = time.monotonic() + CARD_LASTS_S
        except MALFORMED as error:
            raise AgentFault("malformed", f"its card cannot be read: {type(error).__name__}: {error}") from None
        return self._card


def _message_fields(call: AgentCall) -> Json:
    return {"contextId": call.session.id, "taskId": call.session.task, "metadata": {CONTEXT_KEY: call.asker}}

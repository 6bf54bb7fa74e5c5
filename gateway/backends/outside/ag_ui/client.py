"""Answers a question with as many AG-UI runs as its approvals take."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import asdict
from uuid import uuid4

import aiohttp

from channels.files import File
from config.payloads import MALFORMED, Json
from config.schema.agents import AgentSettings
from gateway.backends.outside.ag_ui import interrupts
from gateway.backends.outside.ag_ui.run import Run
from gateway.backends.outside.ag_ui.thread import Thread
from gateway.backends.outside.call import AgentCall
from gateway.backends.outside.faults import AgentFault
from gateway.backends.outside.output import in_base64
from gateway.backends.outside.remote import Remote
from gateway.byte_budget import MemoryBudget
from gateway.tools.context import CONTEXT_KEY

_HEADERS = {"Accept": "text/event-stream"}


class Client:
    def __init__(self, name: str, settings: AgentSettings, memory: MemoryBudget) -> None:
        self.name = name
        self.settings = settings
        self._remote = Remote(settings)

    async def describe(self) -> str:
        """AG-UI has no request but a run. An empty body is refused as invalid, and so starts none."""
        response = await self._remote.request("POST", self._remote.url, {}, _HEADERS)
        if response.status not in (400, 422) and response.content_type != "text/event-stream":
            async with aclosing(self._remote.payloads(response)) as payloads:
                await anext(payloads)
            raise AgentFault("malformed", "the address answers, but not with a stream of AG-UI events")
        response.close()
        return "the endpoint answers; no run was started"

    async def accepts(self, media_type: str) -> bool:
        """An endpoint does not say what it takes, so it is given a document's text."""
        return False

    async def answer(self, call: AgentCall) -> None:
        call.session.id = call.session.id or str(uuid4())
        call.session.task = ""
        thread = Thread(**call.session.state)
        if call.is_from_person and (asked := _open_question(thread)):
            may_answer = await call.may_answer(interrupts.question_for(asked))
            thread.answers.append(interrupts.answered(asked, call.words) if may_answer else interrupts.declined(asked))
            _keep(call, thread)
            await call.hand_over()
            await self._settle_interrupts(call, thread)
            return
        # What is still open belongs to a turn that was stopped, or is a question that no person has answered.
        thread.answers += map(interrupts.declined, _unanswered(thread))
        if any(map(interrupts.is_from_langgraph, thread.interrupts)):
            # LangGraph reads no new message in a run that resumes, so the no needs a run of its own.
            await call.hand_over()
            await self._read_run(call, thread, await self._start_run(call, thread))
            thread.answers += map(interrupts.declined, _unanswered(thread))
        thread.add_question(call.question, call.question_id)
        thread.shorten(self.settings.history_tokens)
        try:
            async with call.files(lambda media_type: media_type.startswith("image/")) as images:
                await call.hand_over()
                response = await self._start_run(call, thread, images)
            await self._read_run(call, thread, response)
        except (AgentFault, *MALFORMED):
            thread.withdraw_question()
            _keep(call, thread)
            raise
        await self._settle_interrupts(call, thread)

    async def rejoin(self, call: AgentCall) -> None:
        """No run outlives its connection. But between two runs nothing is running, so the person is asked again."""
        thread = Thread(**call.session.state)
        call.output.add_text(call.draft, "draft")
        await self._settle_interrupts(call, thread)

    async def close(self) -> None:
        await self._remote.close()

    async def _settle_interrupts(self, call: AgentCall, thread: Thread) -> None:
        while thread.interrupts:
            if question := _open_question(thread):
                call.output.add_text(interrupts.question_for(question), question["id"])
                return
            await call.output.flush()
            call.session.task = thread.interrupts[0]["id"]
            await call.save_session()
            requests = _unanswered(thread)
            calls = [each for request in requests for each in interrupts.calls_for(request, thread)]
            decisions = iter(await call.approve(calls))
            thread.answers += [interrupts.decided(request, decisions) for request in requests]
            await self._read_run(call, thread, await self._start_run(call, thread))

    async def _start_run(self, call: AgentCall, thread: Thread, images: Sequence[File] = ()) -> aiohttp.ClientResponse:
        thread.close_calls({interrupt.get("toolCallId") for interrupt in thread.interrupts})
        body = _run_input(call, thread, images)
        # The same `resume` sent twice would run the tool twice, so it is forgotten before it is sent.
        thread.interrupts = []
        thread.answers = []
        call.session.task = ""
        _keep(call, thread)
        await call.save_session()
        return await self._remote.request("POST", self._remote.url, body, _HEADERS)

    async def _read_run(self, call: AgentCall, thread: Thread, response: aiohttp.ClientResponse) -> None:
        run = Run(thread, call.output)
        try:
            async with aclosing(self._remote.payloads(response, call.output)) as events:
                async for event in events:
                    run.read(event)
                    if run.is_finished:
                        return
            raise AgentFault("broke_off", "its stream ended with neither RUN_FINISHED nor RUN_ERROR")
        finally:
            _keep(call, thread)


def _keep(call: AgentCall, thread: Thread) -> None:
    call.session.state = asdict(thread)


def _unanswered(thread: Thread) -> list[Json]:
    answered = {answer["interruptId"] for answer in thread.answers}
    return [interrupt for interrupt in thread.interrupts if interrupt["id"] not in answered]


def _open_question(thread: Thread) -> Json | None:
    """Questions come before approvals, so that no approval has to wait in the store for a later message."""
    return next((interrupt for interrupt in _unanswered(thread) if not interrupts.is_approval(interrupt)), None)


def _run_input(call: AgentCall, thread: Thread, images: Sequence[File]) -> Json:
    messages = list(thread.messages)
    if images:
        sources = ({"type": "data", "value": in_base64(image), "mimeType": image.media_type} for image in images)
        parts = [{"type": "text", "text": call.question}, *({"type": "image", "source": each} for each in sources)]
        messages[-1] = messages[-1] | {"content": parts}
    body: Json = {
        "threadId": call.session.id,
        "runId": str(uuid4()),
        "protocolVersion": "1.0",
        "messages": messages,
        "state": thread.state,
        "tools": [],
        "context": [{"description": "Who is asking, and where", "value": json.dumps(call.asker, ensure_ascii=False)}],
        "forwardedProps": {CONTEXT_KEY: call.asker},
    }
    if any(interrupt.get("isCustomEvent") for interrupt in thread.interrupts):
        body["forwardedProps"]["command"] = {"resume": thread.answers[0].get("payload")}
    elif thread.answers:
        body["resume"] = thread.answers
    return body

"""The gateway's own agent loop as a backend: a model, its fallbacks and its tools."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from channels.files import File, StoredFile
from config.language import english, tr
from config.redaction import redact
from config.schema.providers import ProviderSettings
from gateway import access, metrics, notices
from gateway.agent.agent import Agent
from gateway.agent.events import (
    AgentEvent,
    MessageEnd,
    ToolEnd,
)
from gateway.backends.personal_tools import PersonalTools
from gateway.backends.summaries import Summaries
from gateway.byte_budget import ByteBudget
from gateway.growing_share import GrowingShare
from gateway.knowledge.labels import hits_in
from gateway.knowledge.library import Library
from gateway.readers.readers import Readers
from gateway.readers.reading import Unreadable
from gateway.settings import TurnSettings
from gateway.store.blobs import Blobs
from gateway.store.records import Item, TurnRecord
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from gateway.tools.gate import Gate
from gateway.tools.toolbox import Toolbox
from gateway.turn import history
from gateway.turn.backend import Emit, TurnContext, room_for_documents
from gateway.turn.exposure import TurnExposure
from gateway.turn.question.memory import recall
from gateway.turn.recorder import Recorder
from gateway.usage.estimates import BYTES_PER_TOKEN, estimate_tokens
from gateway.usage.meter import AgentMeter
from providers.base import Provider
from providers.footprint import TextFootprint
from providers.http.body import stored_image
from providers.messages import AssistantMessage, ImageContent, Message, TextContent

MAX_OVERFLOWS = 2
_NOT_ABOUT_IMAGES = ("auth", "quota", "rate_limit", "refusal", "context_overflow")
_TOUR = ProviderSettings(model="scripted", images=False)


class ModelBackend:
    def __init__(
        self,
        settings: TurnSettings,
        providers: list[Provider],
        toolbox: Toolbox,
        library: Library,
        readers: Readers,
        bytes_in_flight: ByteBudget,
        share: GrowingShare,
        summaries: Summaries,
    ) -> None:
        """The first of `providers` answers, and the others are its fallbacks."""
        self._agent = settings.agent
        self._limits = settings.tools
        self._providers = providers
        self._toolbox = toolbox
        self._library = library
        self._readers = readers
        self._bytes = bytes_in_flight
        self._share = share
        self._written = TextFootprint()
        self._summaries = summaries
        model = settings.providers.get(providers[0].name, _TOUR)
        self.streams = self._providers[0].supports_streaming
        self.takes_images = model.images
        self.inline_thinking = model.inline_thinking
        self.max_document_chars = room_for_documents(self._agent.history_tokens)

    async def can_be_steered(self) -> bool:
        return True

    async def takes_as_is(self, media_type: str) -> bool:
        return False

    async def answer(self, context: TurnContext, recorder: Recorder, emit: Emit) -> None:
        past, job = recorder.history, context.job
        if len(recorder.record.items) == 1:
            # After a crash, a question that the model has begun to answer must stay as it read it.
            await recall(context, recorder)
        last = await self._converse(context, recorder, emit)
        for _ in range(MAX_OVERFLOWS):
            if last.error_kind != "context_overflow":
                break
            older = history.older_turns([*past.turns, recorder.record], history.size_of(past, recorder.record) // 4)
            if not await self._summaries.shorten(context, past, older, self._providers):
                break
            await recall(context, recorder)
            last = await self._converse(context, recorder, emit)
        # Servers refuse images with any status and any wording, so the only test is to try without them.
        failed_at_once = last.stop_reason == "error" and not last.content and last.error_kind not in _NOT_ABOUT_IMAGES
        if failed_at_once and any(item.images for item in history.items_for_model(past, "")[0]):
            past.images_after = recorder.record.base
            last = await self._converse(context, recorder, emit)
            if last.stop_reason != "error":
                context.note(tr(notices.IMAGES_LEFT_OUT))
                await context.store.conversations.leave_out_images(job.conversation, past.images_after)

    def ending(self, last: AssistantMessage, *, has_answer: bool, command_prefix: str) -> str | None:
        return notices.ending(last, has_answer=has_answer, command_prefix=command_prefix)

    def after_turn(self, context: TurnContext, recorder: Recorder) -> None:
        if history.size_of(recorder.history, recorder.record) > self._agent.history_tokens:
            self._summaries.start(
                context, [provider.name for provider in self._providers], self._agent.history_tokens // 2
            )

    async def _converse(self, context: TurnContext, recorder: Recorder, emit: Emit) -> AssistantMessage:
        shared = await self._toolbox.select(self._agent.tools, self._agent.denied_tools)
        folders = filter(context.settings.may_read, self._agent.knowledge)
        own = await self._library.tools(context.settings.agent_name, folders, self._limits.max_output_chars)
        by_name = {tool.name: tool for tool in (*shared, *own)}
        shared = [tool for name, tool in by_name.items() if context.settings.may_use(name)]
        with PersonalTools(self._toolbox.accounts, context, shared) as source:
            await source.load()
            return await self._run_agent(context, recorder, emit, source)

    async def _run_agent(
        self, context: TurnContext, recorder: Recorder, emit: Emit, source: PersonalTools
    ) -> AssistantMessage:
        settings, limits = self._agent, self._limits
        may_use = context.settings.may_use
        system_prompt = context.settings.system_prompt
        tools = source.tools
        was_waiting = isinstance(recorder.messages[-1], AssistantMessage) and await source.was_waiting()

        def may_see(turn: TurnRecord, tool: str) -> bool:
            is_theirs = turn.author == context.user_id or not limits.is_personal(tool)
            return may_use(tool) and is_theirs and all(map(context.settings.may_read, history.folders_read(turn, tool)))

        def items_to_send() -> list[Item]:
            items = [*earlier, *recorder.record.ordered_items]
            if not was_waiting and not source.has_signed_in:
                return items
            # The tools have changed in this turn, and a provider's signature covers them.
            recorder.record.prefix = 0
            return list(map(history.unsigned, items))

        described = [(tool.name, tool.description, tool.parameters, tool.instructions) for tool in tools]
        instructions = json.dumps([system_prompt, described])
        earlier, recorder.record.prefix = history.items_for_model(recorder.history, instructions, may_see)
        gate = Gate(
            policy=settings.policies,
            timeout_s=limits.timeout_s,
            max_output_chars=limits.max_output_chars,
            max_parallel_calls=limits.max_parallel_calls,
            approve=context.approve,
            confirm=context.confirm,
            consent=None if context.private else context.consent,
            exposure=TurnExposure(
                recorder.history,
                recorder.record,
                partial(access.is_denied, context.settings.channel, context.job.route),
                limits,
            ),
            asker=context.user_id,
            may_use=may_use,
            prepare_image=partial(self._for_model, context.user_id),
            read_document=partial(self._read_document, context),
            redact=redact,
            memory=self._readers.memory,
        )
        agent = Agent(
            self._providers[0],
            fallback=self._providers[1:],
            source=source,
            system_prompt=system_prompt,
            messages=recorder.messages,
            gate=gate,
            max_tool_rounds=settings.max_tool_rounds,
            context=context,
            begin_rest=context.begin_rest,
            prepare=lambda _: self._with_images(context, items_to_send()),
            make_room=self._share.grow,
            has_follow_up=context.has_follow_up,
        )

        def listen(event: AgentEvent, signal: asyncio.Event) -> Awaitable[None] | None:
            if isinstance(event, ToolEnd):
                result = event.result
                # A model may invent any name, and each would become a label for good.
                names = (each.name for each in source.tools)
                tool = result.tool_name if result.tool_name in names else "unknown"
                metrics.TOOL_CALLS.labels(context.channel, tool, "error" if result.is_error else "ok").inc()
            if isinstance(event, MessageEnd) and isinstance(event.message, AssistantMessage):
                return end_message(event.message, event.discarded)
            return emit(event)

        async def end_message(message: AssistantMessage, discarded: bool) -> None:
            if settings.knowledge and not discarded:
                message = await _with_sources(message, recorder.messages, context.settings)
            if stored := emit(MessageEnd(message, discarded)):
                await stored
            # Its files are in the store now, and the recorder has what is left of it.
            if recorder.last and not discarded:
                self._written.add(_words_of(recorder.last))
            await self._share.keep(self._written.size)

        def estimate_prompt() -> int:
            items = (*earlier, *recorder.record.items.values())
            return len(instructions) // BYTES_PER_TOKEN + estimate_tokens(items)

        agent.subscribe(AgentMeter(context.meter, "answer", estimate_prompt))
        agent.subscribe(listen)
        return await agent.resume(run_calls=was_waiting)

    async def _for_model(self, person: str, image: File) -> File:
        try:
            reading = await self._readers.read(image, max_chars=0, takes_images=True, person=person)
        except Unreadable as error:
            raise ToolError(str(error)) from None
        if not reading.images:
            raise ToolError(tr("{name} is not an image.", name=image.name))
        return reading.images[0]

    async def _read_document(self, context: TurnContext, file: File) -> list[str | ImageContent]:
        # The reader's own cut says where it fell, which the gate's would not.
        room = self._limits.max_output_chars * 9 // 10
        try:
            reading = await self._readers.read(
                file, max_chars=room, takes_images=self.takes_images, meter=context.meter, person=context.user_id
            )
        except Unreadable as error:
            raise ToolError(english(str(error))) from None
        notes = [f"[{english(note)}]" for note in reading.notes]
        images = [ImageContent(base64.b64encode(each.content).decode(), each.media_type) for each in reading.images]
        return ["\n".join([f"[The file {file.name}:]", *notes, reading.text]), *images]

    async def _with_images(self, context: TurnContext, items: list[Item]) -> list[Message]:
        """The images stay in the store. Each is in memory only while it is written to the model's server."""
        hashes = {image.blob for item in items for image in item.images}
        existing = await context.store.blobs.existing(hashes) if hashes else set()

        def block(image: StoredFile) -> ImageContent | TextContent:
            if image.blob not in existing:
                return history.IMAGE_LEFT_OUT
            load = partial(self._loaded, context.store.blobs, image, context.user_id)
            return stored_image(image.blob, image.media_type, image.size, load)

        return [
            history.with_content(item.message, *map(block, item.images)) if item.images else item.message
            for item in items
        ]

    @asynccontextmanager
    async def _loaded(self, blobs: Blobs, image: StoredFile, person: str) -> AsyncIterator[bytes]:
        # The database's driver has a copy of its own.
        async with self._bytes.hold(2 * image.size, person):
            if (content := await blobs.load(image.blob)) is None:
                raise FileNotFoundError("an image was deleted while the request was being sent")
            yield content


async def _with_sources(message: AssistantMessage, turn: list[Message], settings: TurnSettings) -> AssistantMessage:
    """The last answer of a turn cites the documents on which it draws."""
    from gateway.knowledge.sources import sources_of

    if not message.tool_calls and any(any(hits_in(each)) for each in turn):
        sources = await in_thread(sources_of, message.text, turn, settings.knowledge)
        message = replace(message, citations=(*message.citations, *sources))
    return message


def _words_of(message: AssistantMessage) -> str:
    return "".join([message.text, message.reasoning, *(str(call.arguments) for call in message.tool_calls)])

"""Writes a turn into the transcript as it happens, so that recovery never runs a tool twice."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import replace

from channels.files import File, StoredFile
from gateway.delivery.filters import tidy
from gateway.job import Post, Question
from gateway.store.bot_store import BotStore
from gateway.store.database import Work
from gateway.store.records import History, Item, Source, TurnRecord
from gateway.turn.history import unanswered_turns
from providers.messages import AssistantMessage, Message, TextContent, ToolResultMessage, UserMessage, images_in


class Recorder:
    """A question in plain words can be read again after a crash, so it is first stored with whatever follows it."""

    def __init__(self, store: BotStore, job: Question, record: TurnRecord, history: History, *, stored: bool) -> None:
        """`stored` says that the record's items come from the store, as they do after a crash."""
        self.record = record
        self.history = history
        self.last: AssistantMessage | None = None
        """The model's latest message."""
        self._store = store
        self._job = job
        self._saved = set(record.items) if stored else set()
        self._saving = asyncio.Lock()
        """A decision and a tool's result may come together, and the older write must not be the last."""

    @property
    def messages(self) -> list[Message]:
        return [item.message for item in self.record.ordered_items]

    async def save(self, also: Work[None] | None = None) -> None:
        async with self._saving:
            positions = self._unsaved()
            await self._store.transcript.save(self._job, self.record, positions, also)
            self._saved.update(positions)

    def preface_question(self, text: str, sources: Sequence[Source]) -> None:
        question, images = self.record.items[0]
        self.record.items[0] = Item(UserMessage([TextContent(f"{text}\n\n{question.text}")]), images)
        self.record.sources += tuple(sources)
        self._saved.discard(0)

    def add_answer(self, message: AssistantMessage, *, inline_thinking: bool) -> list[File]:
        """Gives the files that the model made. A message with no calls may be tried again, so it waits in `last`."""
        self.last, files = tidy(message, inline_thinking=inline_thinking)
        if self.last.tool_calls:
            self.record.items[self._next_position()] = Item(self.last)
        return files

    async def keep_last(self) -> None:
        """Stores a message that has no calls, and yet is followed by more. It takes the place of the draft."""
        if self.last:
            self.record.items[self._next_position()] = Item(self.last)
            self.last = None
            self.record.exchange.draft = ""
            await self.save()

    def add_finished_call(self, call: AssistantMessage, result: ToolResultMessage) -> None:
        """For a tool that an outside agent ran itself."""
        position = self._next_position()
        self.record.items[position] = Item(call)
        self.record.items[position + 1] = Item(result)

    async def add_result(self, result: ToolResultMessage) -> None:
        """Results come as they finish, and go into the places that were kept for them in the model's order."""
        if (position := self._position_of(result)) is None:
            return
        text = replace(result, content=[block for block in result.content if isinstance(block, TextContent)])
        self.record.items[position] = Item(text)
        if images := [await self._save_image(image.data, image.media_type) for image in images_in(result)]:
            self.record.items[position] = Item(text, tuple(images))
        await self.save()

    async def finish(self, answer: Post, *, keep: bool, replaces: bool, keep_after_new: bool) -> None:
        if self.last and self.last.content and not self.last.tool_calls:
            self.record.items[self._next_position()] = Item(self.last)
        self.record.exchange.answer = answer.segments
        self.record.exchange.draft = ""
        transcript = self._store.transcript
        await transcript.finish(
            answer, self.record, self._unsaved(), keep=keep, replaces=replaces, keep_after_new=keep_after_new
        )

    async def leave_out_rejected(self, failure: AssistantMessage) -> None:
        """Keeps the words that the provider may have rejected from coming back with the next question."""
        record, store = self.record, self._store
        sources = [message.id for message in record.exchange.asked]
        if failure.error_kind in ("refusal", "bad_request"):
            # The cause may also lie in the chat around it, or in a question that was stopped before any answer.
            unanswered = unanswered_turns(self.history)
            sources = [source.key for turn in (*unanswered, record) for source in turn.sources]
            await store.transcript.leave_out([turn.id for turn in unanswered])
        await store.conversations.leave_out_messages(self._job.conversation, sources)

    async def _save_image(self, data: str, media_type: str) -> StoredFile:
        return await self._store.blobs.save(self._job.id, File("image", base64.b64decode(data), media_type))

    def _unsaved(self) -> list[int]:
        return [position for position in self.record.items if position not in self._saved]

    def _latest_calls(self) -> tuple[int, list[str]]:
        """The position of the latest message that is not a result, and the ids of its tool calls."""
        items = self.record.items
        position = max(each for each in items if not isinstance(items[each].message, ToolResultMessage))
        message = items[position].message
        return position, [call.id for call in message.tool_calls] if isinstance(message, AssistantMessage) else []

    def _next_position(self) -> int:
        position, calls = self._latest_calls()
        return position + len(calls) + 1

    def _position_of(self, result: ToolResultMessage) -> int | None:
        """None if that call already has its result."""
        first, calls = self._latest_calls()
        places = (place for place, call in enumerate(calls, first + 1) if call == result.tool_call_id)
        return next((place for place in places if place not in self.record.items), None)

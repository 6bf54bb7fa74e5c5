"""One handler for each kind of job. Each says whether its job waits in a lane, and how it runs."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from config.language import tr
from gateway import access, notices
from gateway.access import Rights
from gateway.backends.summaries import Summaries
from gateway.commands.table import COMMANDS, Commands
from gateway.delivery.notifier import Notifier
from gateway.delivery.posts import Posts
from gateway.inbox.lanes import Lanes
from gateway.inbox.shelf import Shelf, marked
from gateway.inbox.steering import Steering
from gateway.job import Command, Job, Post, Question
from gateway.settings import BotSettings, TurnSettings
from gateway.store.inbox import Inbox
from gateway.tasks import StopScope, Tasks
from gateway.turn.question import parts
from gateway.turn.shares import Seat
from gateway.turn.turn import Turn

J = TypeVar("J", bound=Job)
Begun = tuple[StopScope, Callable[[], Awaitable[None]]]
NOT_ADMITTED = "its sender is no longer admitted"


class AtOnce(Generic[J]):
    """For a kind of job that waits for nothing, and that nobody stops."""

    def __init__(self, run: Callable[[J], Awaitable[None]]) -> None:
        self._run = run

    def enter(self, job: J) -> bool:
        return False

    def begin(self, job: J, merged: Sequence[Job], seat: Seat | None) -> Begun:
        return StopScope(), partial(self._run, job)


class PostHandler:
    def __init__(self, posts: Posts, shelf: Shelf) -> None:
        self._shelf = shelf
        self._posts = posts

    def enter(self, post: Post) -> bool:
        # An open message may last for hours. And in the lane, a reminder would wait for its owner's reply.
        return not post.is_open and post.source != "member"

    def begin(self, post: Post, merged: Sequence[Job], seat: Seat | None) -> Begun:
        scope = StopScope()
        return scope, partial(self._run, post, scope)

    async def _run(self, post: Post, scope: StopScope) -> None:
        async with self._shelf.take_down(post, (), scope) as whole:
            if not whole:
                return
            if not whole.is_open:
                await self._posts.deliver(whole, scope)
                return
            # An open message reads its newest text from the store, and takes a share for that.
            whole = replace(whole, segments=(whole.segments[0]._replace(text=""),))
        await self._posts.deliver_open(whole, scope)


class QuestionHandler:
    def __init__(
        self,
        lanes: Lanes,
        settings: BotSettings,
        rights: Rights,
        inbox: Inbox,
        shelf: Shelf,
        notifier: Notifier,
        steering: Steering,
        new_turn: Callable[[Question, TurnSettings, Seat | None], Turn],
    ) -> None:
        self._lanes = lanes
        self._settings = settings
        self._rights = rights
        self._inbox = inbox
        self._shelf = shelf
        self._notifier = notifier
        self._steering = steering
        self._new_turn = new_turn
        self._instead: dict[int, Callable[[], Awaitable[None]]] = {}
        """By job, what is done with a question that enters no lane."""

    def enter(self, question: Question) -> bool:
        # The producer of any other question limits how many of them wait.
        if question.from_chat:
            if not question.started and self._lanes.is_full(question):
                self._instead[question.id] = partial(self._turn_away, question)
                return False
            if question.seeks_turn and not question.started and (turn := self._steering.target_elsewhere(question)):
                self._instead[question.id] = partial(self._steering.redirect, question, turn.job)
                return False
            if question.steers and not question.started:
                self._steering.acknowledge(question)
            self._interrupt(question)
        return True

    def begin(self, question: Question, merged: Sequence[Job], seat: Seat | None) -> Begun:
        if instead := self._instead.pop(question.id, None):
            return StopScope(), instead
        turn = self._new_turn(question, self._settings.for_job(question), seat)
        turn.has_follow_up = partial(self._steering.has_follow_up, question)
        return turn, partial(self._run, turn, merged)

    async def _run(self, turn: Turn, merged: Sequence[Job]) -> None:
        job = turn.job
        # The rules may have been reloaded while it waited.
        if job.source != "operator" and not await self._rights.admits(job.route, job.author):
            if not job.progress:
                await self._inbox.drop([job, *merged], NOT_ADMITTED)
                return
            # Its draft from before a crash must still be closed.
            turn.stop()
        async with self._shelf.take_down(job, merged, turn) as whole:
            if whole:
                turn.job = whole
                await turn.run(merged)

    async def _turn_away(self, job: Question) -> None:
        if job.messages[0].overheard:
            await self._inbox.drop([job], "the queue was full")
        else:
            full = job.as_notice(tr(notices.QUEUE_FULL), topic=f"queue full/{job.conversation}", quiet_s=60)
            await self._notifier.answer(full)

    def _interrupt(self, question: Question) -> None:
        """Stops its author's turn in progress, if the new question takes that one's place."""
        message = question.messages[0]
        # Behind a new question a revision is no longer answered, so it must not cut the first answer short.
        queued = self._lanes.queued(question.conversation)
        ahead = [job for job in queued if job.author.id == question.author.id and job.from_chat]
        is_next = all(isinstance(job, Question) and not parts.asks(job.messages[0]) for job in ahead)
        for job, turn, _ in self._lanes.running(question.conversation):
            if job.author.id != question.author.id or not isinstance(turn, Turn) or not job.from_chat:
                continue
            # A turn that has only just begun, or that waits for memory, does not have its texts yet.
            if parts.revises(marked(message), [marked(part) for part in turn.question]):
                if is_next:
                    turn.supersede()
                if message.edited:
                    turn.mark_edited()
            elif (question.retry and not turn.job.retry) or (
                self._settings.channel.on_busy == "interrupt" and parts.asks(message) and not question.steers
            ):
                turn.stop()


class CommandHandler:
    def __init__(
        self,
        lanes: Lanes,
        settings: BotSettings,
        rights: Rights,
        inbox: Inbox,
        commands: Commands,
        summaries: Summaries,
        tasks: Tasks,
    ) -> None:
        self._lanes = lanes
        self._settings = settings
        self._rights = rights
        self._inbox = inbox
        self._commands = commands
        self._summaries = summaries
        self._tasks = tasks

    def enter(self, command: Command) -> bool:
        if waits := _waits(command):
            self._make_way_for(command)
        return waits

    def begin(self, command: Command, merged: Sequence[Job], seat: Seat | None) -> Begun:
        return StopScope(), partial(self._run, command)

    async def _run(self, command: Command) -> None:
        # The rules may have been reloaded while it waited, and a replica that does not own the bot knows of no bans.
        is_denied = access.is_denied(self._settings.channel, command.route, command.author.id)
        if is_denied or (_waits(command) and not await self._rights.admits(command.route, command.author)):
            await self._inbox.drop([command], NOT_ADMITTED)
        else:
            await self._commands.run(command, self._settings.for_job(command))

    def _make_way_for(self, command: Command) -> None:
        """Drops the sender's waiting messages, and stops the replies in the conversation that they may stop."""
        lanes, user = self._lanes, command.author.id
        queued = lanes.queued(command.conversation)
        if dropped := [job for job in queued if job.author.id == user and job.from_chat and not job.started]:
            lanes.remove(dropped)
            self._tasks.spawn(self._inbox.drop(dropped, f"its sender gave the command {command.name}"))
        self._summaries.stop(command.conversation)
        running = {each.job.id for each in lanes.running(command.conversation)}
        for job in [job for job in lanes.current() if isinstance(job, Question | Post)]:
            begun = job.conversation == command.conversation and (job.started or job.id in running)
            if begun and access.may_control(self._settings.for_job(command), job.author.id):
                lanes.stop(job)


def _waits(command: Command) -> bool:
    return COMMANDS[command.name].order == "after_replies"

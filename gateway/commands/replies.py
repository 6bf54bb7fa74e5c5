"""The commands that act on a reply in progress: `/stop`, and the answers to a request for approval."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from config.language import sentence, tr
from gateway import access, notices
from gateway.backends.summaries import Summaries
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.job import Command, Job, Post, Question, run_id
from gateway.settings import TurnSettings
from gateway.turn.approvals.requests import OpenRequests

DECISIONS = ("approve", "deny", "allow", "details")
"""The commands of a request's buttons."""


class Replies(Protocol):
    """What a command may do with the jobs that wait and run."""

    def current(self) -> Iterator[Job]:
        """Each person's running job in each conversation, or else the one that they are waiting to have started."""

    def stop(self, job: Job) -> None: ...


class ReplyCommands:
    def __init__(self, bot: str, replies: Replies, requests: OpenRequests, summaries: Summaries) -> None:
        self._bot = bot
        self._replies = replies
        self._requests = requests
        self._summaries = summaries

    @ChatCommand("stop", sentence("Stop the reply being written"), WORD, order="control")
    async def stop(self, command: Command, settings: TurnSettings) -> Answer:
        clicked = command.message.clicked
        meant = self._meant_by(command)
        allowed = [job for job in meant if _may_stop(settings, job)]
        for job in allowed:
            self._replies.stop(job)
        if clicked:
            # A stray click on Stop gets no answer.
            return None
        asker = self._summaries.asker(command.conversation)
        if asker and access.may_control(settings, asker):
            self._summaries.stop(command.conversation)
            return None if allowed else tr(notices.STOPPED)
        if not meant:
            return tr("There is no reply to stop.")
        return None if allowed else notices.Denial(tr(notices.ASKER_ONLY))

    @ChatCommand("steer", sentence("Add to the reply being written, without stopping it"), r"[\s\S]+")
    async def steer(self, command: Command, settings: TurnSettings) -> Answer:
        """With its text it becomes a question, so this answers only one that has none."""
        return tr("Write what I should know after the command.")

    @ChatCommand("approve", argument=WORD, variants=("deny",), order="control")
    async def decide(self, command: Command, settings: TurnSettings) -> Answer:
        return self._requests.answer(command)

    @ChatCommand("allow", argument="[0-9a-f]{8}", variants=("details",), order="control")
    async def decide_by_code(self, command: Command, settings: TurnSettings) -> Answer:
        """These two are ordinary words, so they are commands only when alone or with a request's code."""
        return self._requests.answer(command)

    def _meant_by(self, stop: Command) -> Sequence[Job]:
        route, user = stop.route, stop.author.id
        in_chat = [
            job for job in self._replies.current() if isinstance(job, Question | Post) and job.route.chat == route.chat
        ]
        if stop.message.clicked and stop.argument:
            return [job for job in in_chat if run_id(self._bot, job) == stop.argument]
        here = [job for job in in_chat if job.route.thread == route.thread]
        meant = [job for job in here if job.author.id == user] or here
        # Some platforms' slash commands name no thread, so from outside any it reaches the sender's own in all.
        if not meant and route.thread in ("", route.reply_to):
            return [job for job in in_chat if job.author.id == user]
        return meant


def _may_stop(settings: TurnSettings, job: Job) -> bool:
    """A person may also stop what a client or a schedule began in their private chat."""
    is_theirs = job.source == "operator" and job.route.private
    return is_theirs or access.may_control(settings, job.author.id)

"""Brings a follow-up to the turn that it steers. `turn.py` says how that turn hands over."""

from dataclasses import replace

from config.language import tr
from gateway import access
from gateway.delivery.notifier import Notifier
from gateway.inbox.dispatcher import Submitter
from gateway.inbox.lanes import Lanes
from gateway.job import Question
from gateway.settings import BotSettings
from gateway.store.inbox import Inbox
from gateway.tasks import Tasks
from gateway.turn.question import parts
from gateway.turn.turn import Turn


class Steering:
    def __init__(
        self, lanes: Lanes, settings: BotSettings, inbox: Inbox, submitter: Submitter, notifier: Notifier, tasks: Tasks
    ) -> None:
        self._lanes = lanes
        self._settings = settings
        self._inbox = inbox
        self._submitter = submitter
        self._notifier = notifier
        self._tasks = tasks

    def has_follow_up(self, question: Question) -> bool:
        """Whether the next thing that its author's lane will run steers it."""
        for job in self._lanes.queued(question.conversation) if question.from_chat else ():
            if job.author.id == question.author.id:
                if not isinstance(job, Question) or not job.from_chat or job.retry:
                    return False
                if job.steers and parts.asks(job.messages[0]):
                    return True
        return False

    def acknowledge(self, follow_up: Question) -> None:
        for turn in self._turns(follow_up):
            if (turn.job.conversation, turn.job.author.id) == (follow_up.conversation, follow_up.author.id):
                self._tasks.spawn(self._tell(turn, follow_up))

    def target_elsewhere(self, follow_up: Question) -> Turn | None:
        """The turn that a `/steer` means, where that is not its sender's own in the same conversation.

        It never means one that its sender may not stop. Their own may have just ended, and it then starts their next.
        """
        route, turns = follow_up.route, self._turns(follow_up)
        own = [turn for turn in turns if turn.job.author.id == follow_up.author.id]
        if any(turn.job.conversation == follow_up.conversation for turn in own) or self._has_one_waiting(follow_up):
            return None
        sender = self._settings.for_job(follow_up)
        controlled = [turn for turn in turns if access.may_control(sender, turn.job.author.id)]
        here = [turn for turn in controlled if turn.job.route.thread == route.thread]
        # Some platforms' slash commands name no thread, so from outside any it reaches the sender's own in all.
        anywhere = own if route.thread in ("", route.reply_to) else []
        return next(iter([turn for turn in here if turn in own] or here or anywhere), None)

    async def redirect(self, follow_up: Question, target: Question) -> None:
        """It becomes a question of the turn's author and runs with their rights, so the sender must have those too."""
        sender = self._settings.for_job(follow_up)
        if sender.person.id != target.author.id and not access.has_rights_of(sender, self._settings.for_job(target)):
            refusal = tr("You cannot steer that reply, because it has tools, documents or accounts that you do not.")
            await self._notifier.answer(follow_up.as_notice(refusal))
            return
        is_here = target.route.thread == follow_up.route.thread
        route = replace(target.route, reply_to=follow_up.route.reply_to if is_here else "")
        moved = replace(follow_up, key=f"{follow_up.key}/steers", route=route, seeks_turn=False)
        moved = replace(moved, conversation=target.conversation, author=target.author)
        await self._submitter.start(await self._inbox.move(follow_up, moved))

    def _has_one_waiting(self, follow_up: Question) -> bool:
        queued = self._lanes.queued(follow_up.conversation)
        return any(isinstance(job, Question) and job.author.id == follow_up.author.id for job in queued)

    def _turns(self, follow_up: Question) -> list[Turn]:
        turns = [each.scope for each in self._lanes.running() if isinstance(each.scope, Turn)]
        return [turn for turn in turns if turn.job.from_chat and turn.job.route.chat == follow_up.route.chat]

    async def _tell(self, turn: Turn, follow_up: Question) -> None:
        with self._settings.speaking_to(follow_up):
            if words := await turn.steering_notice():
                notice = follow_up.as_notice(words, topic=f"steering/{turn.job.id}", quiet_s=30)
                await self._notifier.aside(notice, "steering")

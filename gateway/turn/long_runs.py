"""What a person is told about a turn that takes long: that nothing is coming, and that it has ended."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Self

from config.language import tr
from gateway.delivery.reply import Reply
from gateway.job import Notice, Post
from gateway.tasks import Tasks

SILENT_S = 60.0
CHECKS_IN_THAT_TIME = 6
LONG_S = 60.0
JUST_SENT_S = 10.0


class SilenceWatch:
    """During the block, it reports a backend that neither says anything nor waits for a tool or a person."""

    def __init__(self, reply: Reply, tasks: Tasks, tell: Callable[[str], Coroutine[None, None, None]] | None) -> None:
        """`tell` is for a chat that shows no status line. It is called once."""
        self._reply = reply
        self._tasks = tasks
        self._tell = tell
        self._loop = asyncio.get_running_loop()
        self._heard_at = self._loop.time()

    def __enter__(self) -> Self:
        self.heard()
        self._check()
        return self

    def __exit__(self, *error: object) -> None:
        self._timer.cancel()

    def heard(self) -> None:
        self._heard_at = self._loop.time()
        self._reply.show_silence("")

    def _check(self) -> None:
        self._timer = self._loop.call_later(SILENT_S / CHECKS_IN_THAT_TIME, self._check)
        silent_s = self._loop.time() - self._heard_at
        if self._reply.is_waiting:
            self.heard()
        elif silent_s >= SILENT_S:
            text = tr("The model has said nothing for {minutes} min. I am still waiting.", minutes=int(silent_s // 60))
            self._reply.show_silence(text)
            if tell := self._tell:
                self._tell = None
                self._tasks.spawn(tell(text))


def end_notice(post: Post, *, messages: int, sent_at: float) -> Notice | None:
    """An edit notifies nobody, so a long reply is followed by a message that does.

    The reply has this many `messages`, and the newest was made at `sent_at` on the monotonic clock.
    """
    took_s = (post.answered_at or 0) - (post.started_at or 0)
    if took_s <= LONG_S or not (post.from_chat and messages) or post.outcome not in ("answered", "failed"):
        return None
    # In a shared chat only a reply's first message refers to the question.
    if time.monotonic() - sent_at < JUST_SENT_S and (post.route.private or messages == 1):
        return None
    minutes = round(took_s / 60)
    if post.outcome == "answered":
        notice = post.as_notice(tr("Finished after {minutes} min.", minutes=minutes))
    else:
        notice = post.as_notice(tr("Failed after {minutes} min.", minutes=minutes))
    return notice if post.route.private else replace(notice, route=replace(post.route, mentions=(post.author,)))

"""Tells a person when a turn's backend has been silent for long."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Self

from config.language import tr
from gateway.delivery.reply import Reply
from gateway.tasks import Tasks

SILENT_S = 60.0
CHECKS_IN_THAT_TIME = 6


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

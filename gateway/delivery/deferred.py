"""Hands an adapter the work that it has deferred, paced and repeated like any other call."""

import asyncio
import math
from functools import partial
from typing import cast
from weakref import WeakValueDictionary

import structlog

from channels.abilities import Defers
from channels.errors import ChannelError
from channels.inbound import Deferred
from gateway.delivery.notifier import Notifier
from gateway.delivery.outlet import Outlet
from gateway.delivery.retrying import with_retries
from gateway.job import AdapterWork
from gateway.store.inbox import Inbox

PATIENCE_S = 300.0
log = structlog.get_logger()


class DeferredWork:
    def __init__(self, outlet: Outlet, inbox: Inbox, notifier: Notifier) -> None:
        self._outlet = outlet
        self._adapter = cast(Defers, outlet.channel)
        self._inbox = inbox
        self._notifier = notifier
        self._chats: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, job: AdapterWork) -> None:
        try:
            async with self._chats.setdefault(job.route.chat, asyncio.Lock()):
                await with_retries(partial(self._attempt, job.work), attempts=math.inf, within_s=PATIENCE_S)
        except ChannelError as error:
            log.warning("deferred work given up", cause=str(error))
            await self._notifier.answer(job.as_notice(self._adapter.apology_for(job.work)))
        else:
            await self._inbox.close(job)

    async def _attempt(self, work: Deferred) -> None:
        outlet = self._outlet
        limits = outlet.channel.limits("send_file", work.route)
        async with outlet.uploading(work.size, work.route.chat, background=False), outlet.budget.spend(limits):
            await outlet.admit()
            await outlet.call("send_file", partial(self._adapter.carry_out, work))

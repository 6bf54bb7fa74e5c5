"""The real intake on a real store, as the sink of the adapters that are fuzzed."""

import asyncio
import json
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory

from sqlalchemy import delete

from channels.contract.bot import MemoryState
from channels.registry import installed_platforms
from config.schema.root import settings_model
from gateway.bots.services import Services
from gateway.inbox.dispatcher import Submitter
from gateway.inbox.intake import Intake
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.tables import inbox

PATIENCE_S = 20
OPEN_TO_ALL = {"allow_from": ["*"], "limits": {"user_messages_per_minute": 10**9}}


class Inbox:
    """It runs no job."""

    def __init__(self, services):
        self.services, self.settings = services, services.settings.channels["bot"]
        self.store = BotStore(services.database, "fuzz:1")
        self.got_last = asyncio.Event()

    def attach(self, channel):
        settings = BotSettings(channel, self.services.settings)
        self.intake = Intake(channel, self.store, settings, Submitter(self.store.inbox))
        self.got_last.clear()
        channel.state = MemoryState()

    async def receive(self, *messages):
        await self.intake.receive(*messages)
        if any(getattr(message, "text", "") == "after" for message in messages):
            self.got_last.set()

    async def admits(self, route, sender):
        return await self.intake.admits_invitation(route, sender)

    def alive(self):
        pass

    def catch_up(self):
        pass

    def disconnected(self, cause):
        raise AssertionError(cause)

    async def listen(self, channel, finished):
        """Raises what ends the connection before the platform has set `finished`."""
        self.attach(channel)
        await channel.open()
        tasks = [asyncio.create_task(channel.listen(self, {})), asyncio.create_task(finished.wait())]
        try:
            done, _ = await asyncio.wait(tasks, timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            assert finished.is_set(), "the adapter stopped reading"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await channel.close()

    async def take_jobs(self):
        """Empties the inbox, and gives what a restart would find there."""
        jobs = await self.store.inbox.load(await self.store.inbox.pending_ids())
        await self.services.database.run(lambda db: db.execute(delete(inbox)).rowcount)
        return jobs

    async def check(self, channel, finished):
        """The sound messages that say "before" and "after" must be stored, whatever came between them."""
        try:
            await self.listen(channel, finished)
        finally:
            jobs = await self.take_jobs()
        assert {"before", "after"} <= {message.text for job in jobs for message in getattr(job, "messages", ())}


@asynccontextmanager
async def open_inbox(channel, **sections):
    with TemporaryDirectory() as folder:
        config = {"channels": {"bot": channel}, "storage": {"url": f"sqlite:///{folder}/fuzz.db"}} | sections
        services = Services(settings_model(installed_platforms()).model_validate(config))
        services.database.claim()
        await services.database.open()
        try:
            yield Inbox(services)
        finally:
            await services.close()


def between(before, data, after):
    """A JSON list of a sound value, the items of the list in `data` byte for byte, and another sound value."""
    items = (json.dumps(before).encode(), data[1:-1], json.dumps(after).encode())
    return b"[" + b",".join(filter(None, items)) + b"]"

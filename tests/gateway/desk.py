"""One bot's intake, lanes and turns in this process, on a real store, with a platform in memory."""

import asyncio
import itertools
import time

import pytest

from channels.errors import Gone
from channels.inbound import Attachment, Click, Edit, Inbound, Route, Sender, message_of
from channels.registry import installed_platforms
from config.schema.root import settings_model
from gateway.bots.owned import OwnedBot
from gateway.bots.services import Services
from gateway.inbox.dispatcher import Submitter
from gateway.inbox.intake import Intake
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from tests.daemon import merged, until
from tests.gateway.delivery.stage import Stage
from tests.gateway.store.samples import contents

DM, ROOM = "1", "room"


class Platform(Stage):
    """It has no limits of its own. A file's `ref` names its bytes, or an event that holds its download up."""

    splits_messages = True

    def __init__(self, settings):
        super().__init__(limits=lambda op, route: ())
        self.settings, self.latency = settings, lambda op: 0
        self.uploads, self.downloads, self.thread = {}, [], []

    async def download(self, attachment, max_bytes):
        self.downloads.append(attachment.ref)
        if isinstance(content := self.uploads.get(attachment.ref), asyncio.Event):
            await content.wait()
        if not isinstance(content, bytes):
            raise Gone("no such file")
        return content

    async def earlier(self, message, limit):
        return self.thread if message.route.thread else []


class Desk:
    def __init__(self, settings):
        self.services, self.channel = Services(settings), Platform(settings.channels["bot"])
        self.store = BotStore(self.services.database, "stage:1")
        self.channel.name = "bot"
        self.settings, self.submitter = BotSettings(self.channel, settings), Submitter(self.store.inbox)
        self.intake = Intake(self.channel, self.store, self.settings, self.submitter)
        self.bot, self._ids = None, itertools.count(1)

    async def start(self):
        bot = OwnedBot(self.channel, self.settings, self.services, self.store, self.submitter, lambda: True)
        await bot.recover()
        self.bot, self.submitter.dispatcher, self.intake.budget = bot, bot.dispatcher, bot.outlet.budget

    async def crash(self):
        """Ends all work with nothing more recorded, as a kill does."""
        bot, self.bot = self.bot, None
        self.submitter.dispatcher = self.intake.budget = None
        if bot:
            bot.halt()
            await bot.tasks.close()

    def standby(self):
        """The intake of a replica that does not own the bot."""
        return Intake(self.channel, self.store, self.settings, Submitter(self.store.inbox))

    async def restart(self):
        await self.crash()
        await self.start()

    def file(self, name, content, media_type="text/plain", **fields):
        self.channel.uploads[name] = content
        return Attachment(name, media_type, 100, name, **fields)

    def message(self, text, chat=DM, *, user="1", files=(), thread="", id=None, edited=False, clicked=False, **fields):
        key = str(next(self._ids))
        route = Route(chat, thread, private=chat != ROOM, reply_to=id or key)
        fields = {"sent_at": time.time(), "attachments": tuple(files)} | fields
        sender = Sender(user, f"User{user}")
        if edited:
            return Edit(key, Inbound(route.reply_to, route, sender, text, **fields))
        return Click(key, route, sender, text) if clicked else Inbound(key, route, sender, text, **fields)

    async def say(self, *arguments, **fields):
        """Gives the message's id, once it is stored."""
        await self.intake.receive(message := self.message(*arguments, **fields))
        return message_of(message).id

    async def idle(self):
        async def nothing_left():
            return not await self.store.inbox.pending_ids() and not self.bot.tasks

        await until(nothing_left)

    async def ask(self, text="hello", chat=DM, **fields):
        """Gives the chat's last message, once all work is done."""
        await self.say(text, chat, **fields)
        await self.idle()
        return self.shown(chat)[-1]

    def shown(self, chat=DM):
        return self.channel.outline(chat)

    async def sees(self, text, chat=DM):
        await until(lambda: any(text in shown for shown in self.shown(chat)))

    async def tables(self):
        return await self.services.database.run(contents)


@pytest.fixture
async def open_desk(model, tmp_path):
    """`await open_desk({channel settings}, other sections...)` gives a `Desk` that is at work."""
    desks = []

    async def start(channel=None, **sections):
        config = {
            "providers": {"main": model.config() | {"max_retries": 0}},
            "agents": {"default": {"provider": "main", "tools": ["current_time"]}},
            "channels": {"bot": {"type": "web", "draft_update_interval_ms": 10} | (channel or {})},
            "storage": {"url": f"sqlite:///{tmp_path}/desk.db"},
        }
        desks.append(desk := Desk(settings_model(installed_platforms()).model_validate(merged(config, sections))))
        desk.services.database.claim()
        await desk.services.database.open()
        await desk.services.toolbox.start()
        await desk.start()
        return desk

    yield start
    for desk in desks:
        await desk.crash()
        await desk.services.close()


def said(request, role="user"):
    """The text of each message with this role in a model request, without the lines in brackets."""
    contents = [message["content"] for message in request["messages"] if message["role"] == role]
    texts = [c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c or ()) for c in contents]
    return [" ".join(line for line in text.splitlines() if line and not line.startswith("[")) for text in texts]


def with_private_chats(desk):
    async def private_chat(user):
        return Route(user, private=True)

    desk.channel.private_chat = private_chat

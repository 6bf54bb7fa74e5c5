"""One bot, for as long as this process owns it. Its parts are put together here, each with what it needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from channels.base import Channel
from gateway.access import Rights
from gateway.backends.backends import Backends
from gateway.bots.services import Services
from gateway.commands.bans import BanCommands
from gateway.commands.connections import ConnectionCommands
from gateway.commands.conversation import ConversationCommands
from gateway.commands.pairing import PairingCommands
from gateway.commands.records import RecordCommands
from gateway.commands.replies import ReplyCommands
from gateway.commands.sessions import SessionCommands
from gateway.commands.table import Commands, HelpCommand
from gateway.commands.timezone import TimeZoneCommand
from gateway.commands.working_folder import WorkingFolderCommands
from gateway.delivery.courier import Courier
from gateway.delivery.deferred import DeferredWork
from gateway.delivery.notifier import Notifier
from gateway.delivery.outlet import Outlet
from gateway.delivery.posts import Posts
from gateway.delivery.repair import Repairer
from gateway.delivery.strays import Strays
from gateway.inbox.dispatcher import Dispatcher, Submitter
from gateway.inbox.erasing import WithdrawHandler, end_work_on
from gateway.inbox.handlers import AtOnce, CommandHandler, PostHandler, QuestionHandler
from gateway.inbox.scheduler import Scheduler
from gateway.inbox.shelf import Shelf
from gateway.inbox.steering import Steering
from gateway.job import AdapterWork, Command, Forget, Notice, Post, Question, Repair, Withdraw
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.tasks import BotTasks
from gateway.turn.approvals.requests import OpenRequests
from gateway.turn.question.attachments import Attachments
from gateway.turn.question.question import QuestionReader
from gateway.turn.turn import Turn


class OwnedBot:
    def __init__(
        self,
        channel: Channel[Any],
        settings: BotSettings,
        services: Services,
        store: BotStore,
        submitter: Submitter,
        owned: Callable[[], bool],
    ) -> None:
        """`store` carries the lease's epoch, and `owned` says whether that lease still holds."""
        self.store = store
        self._settings = settings
        self.tasks = tasks = BotTasks()
        self.outlet = Outlet(
            channel, store.platform.pause, owned, store.outcomes.unclaimed, services.cpu, services.memory.transfers
        )
        channel.slot = self.outlet.budget.spend
        self._strays = Strays(self.outlet, tasks, store.outcomes.newest_before)
        self.courier = courier = Courier(self.outlet, store, settings, self._strays)
        self.posts = Posts(courier, settings, services.signals, tasks, services.memory.texts)
        notifier = Notifier(courier, settings, tasks)
        self.dispatcher = Dispatcher(store, settings, notifier, tasks)
        self.lanes = lanes = self.dispatcher.lanes
        self.outlet.askers = lanes.askers
        rights = Rights(channel, settings, store.pairings)
        self.scheduler = Scheduler(courier, settings, rights, submitter, lanes)

        requests = OpenRequests(courier, settings)
        backends = Backends(
            store,
            services.clients,
            services.toolbox,
            services.library,
            services.readers,
            services.memory.files,
            tasks,
        )
        summaries = backends.summaries
        new_turn = partial(
            Turn,
            courier=courier,
            notifier=notifier,
            reader=QuestionReader(channel, rights, Attachments(channel, services.readers, services.memory.files)),
            open_backend=backends.open,
            requests=requests,
            connections=services.credentials.connections,
            ledger=services.ledger,
            habits=services.reasoning_habits,
            tasks=tasks,
        )
        self._bans = BanCommands(channel, store, settings, lanes)
        sessions = SessionCommands(store, services.clients, channel.command_prefix_at)
        commands = Commands(
            store.inbox,
            notifier,
            ReplyCommands(store.bot, lanes, requests, summaries),
            ConversationCommands(channel, store, services.ledger, requests, sessions),
            sessions,
            WorkingFolderCommands(store.blobs),
            RecordCommands(store, channel.command_prefix),
            PairingCommands(courier, notifier, settings),
            ConnectionCommands(services.toolbox.accounts, store.bot, channel.command_prefix),
            TimeZoneCommand(channel, store),
            self._bans,
            HelpCommand(channel.command_prefix_at),
        )
        shelf = Shelf(store.inbox, services.memory.texts)
        steering = Steering(lanes, settings, store.inbox, submitter, notifier, tasks)
        self.dispatcher.handlers = {
            Question: QuestionHandler(lanes, settings, rights, store.inbox, shelf, notifier, steering, new_turn),
            Command: CommandHandler(lanes, settings, rights, store.inbox, commands, summaries, tasks),
            Post: PostHandler(self.posts, shelf),
            Notice: AtOnce(notifier.take),
            Repair: AtOnce(Repairer(courier, tasks).run),
            AdapterWork: AtOnce(DeferredWork(self.outlet, store.inbox, notifier).run),
            Withdraw: WithdrawHandler(lanes, store, settings, tasks),
            Forget: AtOnce(partial(end_work_on, lanes, store.inbox, summaries, services.ledger)),
        }

    async def recover(self) -> None:
        """Takes up all that an earlier owner left."""
        await self._bans.load()
        for scope, seconds in (await self.store.platform.pauses()).items():
            self.outlet.budget.pause(scope, seconds)
        await self._strays.resume()
        await self.dispatcher.recover()

    def halt(self) -> None:
        """Cancels all work at once. Nothing more is recorded, and the next owner recovers it."""
        self.lanes.paused = True
        self.tasks.cancel()
        # The next owner may lift a ban unknown to this replica. It judges whatever this one stores for it.
        self._settings.enforce(())

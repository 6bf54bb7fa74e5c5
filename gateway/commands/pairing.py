"""Lets the admins admit a stranger from the chat, so that nobody has to copy an id into the settings."""

import asyncio
from dataclasses import replace

import structlog

from channels.base import Button
from channels.inbound import Sender
from channels.markup.page import Segment
from config.language import sentence, tr
from config.schema.channels import ChannelSettings
from gateway import access, notices
from gateway.commands.declaration import WORD, Answer, ChatCommand
from gateway.delivery.courier import Courier
from gateway.delivery.notifier import Notifier
from gateway.job import Command, Notice
from gateway.quoting import one_line
from gateway.settings import BotSettings, TurnSettings
from gateway.store.pairings import Pairing, PairingState

ASKED = sentence("This bot is private. I have asked its admins to let you in, and will write when they do.")
ADMITTED = sentence("You have been admitted. Send your message again, and I will answer it.")
PAIRING_REQUEST = "pairing request"
"""The name of the job that a stranger's message becomes. Nobody can type it."""
log = structlog.get_logger()


def _pairs(settings: ChannelSettings) -> bool:
    return settings.pairing


class PairingCommands:
    def __init__(self, courier: Courier, notifier: Notifier, settings: BotSettings) -> None:
        self._courier = courier
        self._store = courier.store
        self._notifier = notifier
        self._settings = settings

    @ChatCommand(PAIRING_REQUEST)
    async def request(self, command: Command, settings: TurnSettings) -> Answer:
        """Runs the job that intake makes of a stranger's private message, or of their invitation to a chat."""
        store, stranger = self._store, command.author
        # The bot cannot write in a chat to which it has only been invited.
        route = replace(command.route, reply_to="") if command.route.private else None
        pairing = await store.pairings.request(stranger, route, command.id)
        is_waiting = pairing is not None and pairing.state == "waiting"
        if pairing and is_waiting and pairing.job == command.id and not await self._ask_admins(pairing):
            await store.pairings.withdraw(pairing.code)
            is_waiting = False
        if not route or (pairing and pairing.state == "admitted"):
            return None
        if is_waiting:
            return command.as_notice(tr(ASKED), topic=f"pairing/{stranger.id}", quiet_s=3600)
        return notices.how_to_join(command)

    @ChatCommand("admit", argument=WORD, variants=("refuse", "revoke"), right="admin", repeats=True, is_offered=_pairs)
    async def decide(self, command: Command, settings: TurnSettings) -> Answer:
        """The latest decision stands, so each can undo another."""
        state: PairingState = "admitted" if command.name == "admit" else "refused"
        if not (before := await self._store.pairings.decide(command.argument, state)):
            return tr(
                "Nobody has asked under that code or id. {prefix}paired lists them.",
                prefix=self._courier.channel.command_prefix,
            )
        person = before.person
        log.info(
            "pairing decided", channel=self._courier.channel.name, user=person.id, state=state, by=command.author.id
        )
        if state == "refused":
            if before.state == "admitted":
                return tr("{person} is no longer admitted.", person=_named(person))
            return tr("{person} is refused.", person=_named(person))
        if access.is_denied(self._settings.channel, before.route or command.route, person.id):
            return tr("{person} is admitted, but is not answered while deny_from names them.", person=_named(person))
        # A command that is run again after a crash finds its own decision, and its notice may not be stored yet.
        is_news = before.state != "admitted" or command.received_at < self._courier.since
        if before.route and is_news:
            welcome = replace(command.as_notice(ADMITTED), conversation="", route=before.route, author=person)
            with self._settings.speaking_to(welcome):
                await self._notifier.aside(replace(welcome, segments=(Segment("note", tr(ADMITTED)),)), "admitted")
        return tr("{person} is admitted.", person=_named(person))

    @ChatCommand("paired", argument=WORD, right="admin", repeats=True, is_offered=_pairs)
    async def listing(self, command: Command, settings: TurnSettings) -> Answer:
        if not command.route.private:
            return tr("Ask me that in a private chat, because the list names people.")
        if not (pairings := await self._store.pairings.all()):
            return tr("Nobody has asked to be admitted.")
        prefix = self._courier.channel.command_prefix
        states = {"waiting": tr("waiting"), "admitted": tr("admitted"), "refused": tr("refused")}
        lines = [f"{each.code}: {_named(each.person)}, {states[each.state]}" for each in pairings]
        return "\n".join(
            [*lines, tr("To change one, send {prefix}admit or {prefix}revoke with its code.", prefix=prefix)]
        )

    async def _ask_admins(self, pairing: Pairing) -> bool:
        """Gives whether any admin's private chat was found."""
        code = pairing.code
        admins = await self._courier.private_chats.people_in(self._settings.channel.admins)
        log.info("pairing requested", channel=self._courier.channel.name, user=pairing.person.id)
        found = await asyncio.gather(
            *(self._courier.private_chats.notice_to(admin, f"pairing/{code}") for admin in admins)
        )
        for notice in filter(None, found):
            with self._settings.speaking_to(notice):
                await self._notifier.aside(_asking_about(pairing, notice), "request")
        return any(found)


def _asking_about(pairing: Pairing, notice: Notice) -> Notice:
    question = Segment("note", tr("Somebody asks to use this bot. They chose their name themselves."))
    # As code, a name can be neither markup nor a link.
    who = Segment("code", tr("name: {name}", name=one_line(pairing.person.name)) + f"\nid: {pairing.person.id}")
    buttons = Button(tr("Admit"), f"/admit {pairing.code}"), Button(tr("Refuse"), f"/refuse {pairing.code}")
    return replace(notice, segments=(question, who), buttons=buttons)


def _named(person: Sender) -> str:
    return f"{one_line(person.name)} ({person.id})" if person.name else person.id

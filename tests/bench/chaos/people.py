"""The people in the chats. Each asks for one thing at a time, and waits until the chat shows it."""

import asyncio
import re
import time
from collections import Counter

from tests.bench.chaos.browser import LINK, code_from
from tests.bench.chaos.witness import wait_for

KINDS = {
    "question": 30,
    "burst": 8,
    "tool": 12,
    "attachment": 8,
    "album": 6,
    "file out": 8,
    "edit": 10,
    "approval": 12,
    "schedule": 6,
    "steered": 16,
    "deletion": 10,
    "restricted tool": 10,
    "account": 12,
    "shared account": 20,
}
"""With their odds."""
FORGETFUL = 4
"""This person signs out after each use of their account, so that sign-ins go on through the whole run."""


class People:
    def __init__(self, errands, bot, witness, dice, deployment, has_run):
        self._errands, self._bot, self._dice = errands, bot, dice
        self._witness, self._platform = witness, witness.platform
        self._deployment, self._has_run = deployment, has_run
        self._waiting, self._signed_in, self._tried_links = Counter(), set(), set()

    async def ask_anything(self, place, user):
        # Matrix has no way to send several files at once.
        kinds = {kind: odds for kind, odds in KINDS.items() if (kind, self._platform.type) != ("album", "matrix")}
        if not self._witness.takes_files(place):
            del kinds["file out"]
        if self._platform.type == "telegram":
            del kinds["deletion"]
        if place.group:
            del kinds["account"]
        if not place.group or user not in self._signed_in:
            del kinds["shared account"]
        await self.ask(self._dice.choices(list(kinds), list(kinds.values()))[0], place, user)

    async def ask(self, kind, place, user):
        errands = [self._errands.add(kind, self._bot, place, user) for _ in range(2 if kind == "burst" else 1)]
        how = {
            "attachment": self._attach,
            "album": self._send_album,
            "edit": self._edit,
            "approval": self._decide,
            "schedule": self._schedule,
            "steered": self._steer,
            "deletion": self._delete,
            "account": self._use_account,
            "shared account": self._decide,
        }
        self._waiting[place] += 1
        for errand in errands:
            errand.in_company = self._waiting[place] > 1
            await how.get(kind, self._say)(errand)
        for errand in errands:
            if not errand.deleted_at:
                await self._witness.shown(errand)
        self._waiting[place] -= 1

    async def _say(self, errand, **how):
        return await self._platform.say(f"job{errand.number}", errand.place, user=errand.user, **how)

    async def _attach(self, errand):
        image = self._dice.random() < 0.4 or not self._witness.takes_files(errand.place)
        await self._say(errand, file=self._errands.file_for(errand, image=image))

    async def _send_album(self, errand):
        platform = self._platform
        files = [self._errands.file_for(errand, image=True) for _ in range(self._dice.randint(2, 4))]
        if platform.type == "discord":
            await self._say(errand, attachments=[platform.attachment(*file) for file in files])
        elif platform.type == "slack":
            entries = [platform.file_entry(f"F{next(platform.ids)}", *file) for file in files]
            await self._say(errand, subtype="file_share", files=entries)
        elif platform.type == "teams":
            await self._say(errand, files=files)
        else:
            album = str(errand.number)
            await self._say(errand, file=files[0], album=album)
            for file in files[1:]:
                # A part that comes late finds the answer begun, or even complete.
                await asyncio.sleep(self._dice.choice((0, 0, 0.1, self._dice.uniform(0.3, 2))))
                await platform.say("", errand.place, user=errand.user, mention=False, file=file, album=album)

    async def _edit(self, errand):
        message_id = await self._say(errand)
        if self._dice.random() < 0.4:
            await self._witness.shown(errand)
        await asyncio.sleep(self._dice.uniform(0, 1))
        if self._dice.random() < 0.8:
            await wait_for(self._platform.connected.is_set)
        errand.edited_at, errand.edited_while_away = time.monotonic(), not self._platform.connected.is_set()
        await self._platform.edit(message_id, f"job{errand.number} reworded")

    async def _decide(self, errand):
        await self._say(errand)
        await wait_for(lambda: self._witness.waiting_request(errand) or errand.complete)
        await asyncio.sleep(self._dice.uniform(0, 0.5))
        # Discord and Slack drop a click while the bot is not connected, and tell the person so.
        await wait_for(self._platform.connected.is_set)
        if not (request := self._witness.waiting_request(errand)):
            return
        errand.decision, errand.decided_at = self._dice.choice(("Approve", "Approve", "Deny")), time.monotonic()
        if request.buttons:
            await self._platform.click(request, errand.decision, user=errand.user)
        else:
            command = re.search(rf"{errand.decision}: (\S+ \w+)", request.text)[1]
            await self._platform.say(command, errand.place, user=errand.user, mention=False)

    async def _schedule(self, errand):
        kind = self._dice.choice(("scheduled text", "scheduled prompt"))
        errand.occurrence = self._errands.add(kind, self._bot, errand.place, errand.user, optional=True)
        await self._say(errand)
        await self._witness.shown(errand)
        if errand.tool_succeeded:
            await self._witness.shown(errand.occurrence)

    async def _steer(self, errand):
        await self._say(errand)
        await wait_for(lambda: self._has_run(errand) or errand.complete)
        await asyncio.sleep(self._dice.uniform(0, 0.4))
        follow_up = self._errands.add("follow-up", self._bot, errand.place, errand.user, steers=errand)
        await self._platform.say(f"!steer job{follow_up.number}", errand.place, user=errand.user)
        await self._witness.shown(follow_up)

    async def _delete(self, errand):
        """The question that follows shows whether the model still reads it."""
        message_id = await self._say(errand)
        await wait_for(lambda: errand.heard)
        if self._dice.random() < 0.5:
            await self._witness.shown(errand)
            errand.shown_at = time.monotonic()
        else:
            errand.optional = True
            await asyncio.sleep(self._dice.uniform(0, 0.5))
        await wait_for(self._platform.connected.is_set)
        errand.deleted_at, errand.deleted_while_away = time.monotonic(), not self._platform.connected.is_set()
        await self._platform.take_back(message_id)
        await self.ask("question", errand.place, errand.user)

    async def _use_account(self, errand):
        """A kill can spend a link or cut a page off. The person then asks for another link."""

        def new_link():
            links = [link for link in LINK.findall(self._platform.text(errand.place)) if link not in self._tried_links]
            return links[-1] if links else None

        await self._say(errand)
        while await wait_for(lambda: new_link() or errand.complete) and not errand.complete:
            self._tried_links.add(link := new_link())
            await wait_for(self._platform.connected.is_set)
            if code := await code_from(link, errand.account, self._deployment):
                await self._command(errand, code)
                break
            await self._command(errand, "add tracker")
        await self._witness.shown(errand)
        if errand.user == FORGETFUL:
            await self._command(errand, "remove tracker")
        elif errand.tool_succeeded:
            self._signed_in.add(errand.user)

    async def _command(self, errand, argument):
        errand.commands += 1
        await self._platform.say(f"!connections {argument}", errand.place, user=errand.user)

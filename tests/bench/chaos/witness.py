"""Watches one fake platform's chats through its own record of calls, with no help from the gateway."""

import asyncio
import inspect
import re
import time
from bisect import bisect_right
from collections import defaultdict

from tests.bench.chaos.browser import LINK
from tests.bench.chaos.errands import text_number

WITH_A_WINDOW = ("telegram", "teams")
"""Where docs/operating/guarantees.md allows a duplicate."""
WITHOUT_MISSED_EDITS = ("discord", "slack")
IN_FLIGHT_S = 1.0
ARRIVES_LATE_S = 0.2
"""A dead process's last request may still be on its way into the fake."""
PATIENCE_S = 120
REQUEST = re.compile(r"May I run \w+\?.*?errand: (\d+)", re.DOTALL)
WAITING = "Waiting for approval"


async def wait_for(condition):
    """Gives the condition's value, or None if it never comes true. The judge then names what is missing."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        await asyncio.sleep(0.1)
    return None


class Witness:
    def __init__(self, platform, killed_at, rollouts=()):
        self._rollouts = rollouts
        self.platform, self._killed_at = platform, killed_at
        self.writes = defaultdict(list)
        """By message, the calls that made or changed it."""
        self.requests = defaultdict(dict)
        """By errand, the messages that have ever shown its request for approval, and since when."""
        self.links = defaultdict(set)
        """By link for signing in, the places that have ever shown it."""
        self._holders = defaultdict(set)
        show = platform.show

        def watch(shown):
            self.writes[shown.id].append(call := platform.calls[-1])
            for number in set(re.findall(r"r(\d+)w\d", shown.text)):
                self._holders[int(number)].add(shown.id)
            if request := REQUEST.search(shown.text):
                self.requests[int(request[1])].setdefault(shown.id, call.at)
            for link in LINK.findall(shown.text):
                self.links[link].add(shown.place)
            show(shown)

        platform.show = watch

    async def shown(self, errand):
        """Waits until the chat shows the errand's last word."""

        def is_shown():
            if not errand.complete or (errand.heard not in (None, errand.asked) and not self.may_miss_edit(errand)):
                return False
            last = errand.texts[-1][-1]
            return any(last in shown.text for shown in self.holding(last))

        await wait_for(is_shown)

    def holding(self, word):
        """The messages that have shown any of the text which this word is from."""
        return self._still_there(self._holders[text_number(word)])

    def waiting_request(self, errand):
        waiting = [shown for shown in self._still_there(self.requests[errand.number]) if WAITING in shown.text]
        return waiting[-1] if waiting else None

    def may_miss_edit(self, errand):
        """Discord and Slack do not keep an edit for a bot that is away, and Discord wants no acknowledgement."""
        if errand.edited_at is None or self.platform.type not in WITHOUT_MISSED_EDITS:
            return False
        in_flight = (
            self.platform.type == "discord" and self.next_kill(errand.edited_at) < errand.edited_at + IN_FLIGHT_S
        )
        return errand.edited_while_away or in_flight

    def may_miss_deletion(self, errand):
        """Discord and Slack lose or delay a deletion if the bot is away, or dies before it has got to it."""
        in_flight = self.next_kill(errand.deleted_at) < errand.read_again_at
        return self.platform.type in WITHOUT_MISSED_EDITS and (errand.deleted_while_away or in_flight)

    def may_be_stopped(self, errand):
        """Whether its deletion may have come during its reply. A kill just after the last word begins that anew."""
        if not errand.deleted_at or not errand.shown_at:
            return bool(errand.deleted_at and errand.optional)
        return self.was_restarted(errand.shown_at - IN_FLIGHT_S, errand.shown_at + IN_FLIGHT_S)

    def takes_files(self, place):
        return self.platform.takes_files_in_groups or not place.group

    def next_kill(self, after):
        index = bisect_right(self._killed_at, after)
        return self._killed_at[index] if index < len(self._killed_at) else float("inf")

    def was_restarted(self, start, end):
        """Whether a kill or a rollout came between these times. Either ends a request for approval."""
        return self.next_kill(start) < end or any(began < end and start < ended for began, ended in self._rollouts)

    def excuse(self, shown, siblings=()):
        """Why the gateway could not know of this message, if it could not. `siblings` are those of the same reply."""
        call, *later = self.writes[shown.id]
        # On Teams a card becomes its file when the person accepts it.
        if self.platform.type not in WITH_A_WINDOW or any(each.op != "show_file" for each in later):
            return None
        # Graph lets the gateway find a text in a shared chat.
        if self.platform.type == "teams" and shown.place.group and call.op == "send":
            return None
        if call.outcome == "lost":
            return "answer lost"
        killed_at = self.next_kill(call.at - ARRIVES_LATE_S)
        # A reply's next write waits until the id is stored.
        went_on = any(call.at < write.at < killed_at for other in siblings for write in self.writes[other.id])
        return "killed" if killed_at < call.at + IN_FLIGHT_S and not went_on else None

    def messages(self):
        """Telegram's native draft is no message, and goes by itself after 30 s."""
        return [shown for shown in self.platform.screen.values() if not shown.id.startswith("draft:")]

    def _still_there(self, ids):
        return [self.platform.screen[id] for id in ids if id in self.platform.screen]

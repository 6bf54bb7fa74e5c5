"""Judges a fake platform's chats from its own record of calls, with no help from the gateway."""

from itertools import combinations

from tests.fakes.model import words
from tests.fakes.platform import WRITES

WITHOUT_IDEMPOTENT_SENDS = ("telegram", "slack")
IN_FLIGHT_S = 1.0
ARRIVES_LATE_S = 0.2
"""A dead process's last request may still be on its way into the fake."""


class Witness:
    def __init__(self, platform, killed_at):
        self.platform, self._killed_at = platform, killed_at
        self.excused = {}
        """Why each duplicate is inside the window, by message id."""
        self._last_write, show = {}, platform.show

        def watch(shown):
            self._last_write[shown.id] = len(platform.calls) - 1
            show(shown)

        platform.show = watch

    def judge(self, place, expected, said):
        """Names what is wrong with one reply, if anything. `said(text)` gives the reply's words in a text."""
        parts = {shown.id: found for shown in self._messages(place) if (found := said(shown.text))}
        excuses = {id: why for id in parts if (why := self._excuse(id))}
        for size in range(len(excuses) + 1):
            for spare in combinations(excuses, size):
                if expected and [word for id in parts if id not in spare for word in parts[id]] == expected:
                    self.excused |= {id: excuses[id] for id in spare}
                    return None
        if not parts:
            return "unanswered"
        shown = (word for found in parts.values() for word in found)
        return "other duplicates" if all(word in shown for word in expected) else "text lost or out of order"

    def leftovers(self):
        """After every reply has been judged: names each message that is unfinished or belongs to no reply."""
        for shown in (shown for shown in self.platform.screen.values() if not _fades(shown)):
            unfinished = shown.open or shown.buttons or "Running" in shown.text
            if shown.id in self.excused or (words(shown.text) and not unfinished):
                continue
            if why := self._excuse(shown.id):
                self.excused[shown.id] = why
            else:
                print(f"left on {self.platform.type}: {shown}")
                yield "drafts left open" if unfinished else "other duplicates"

    def _messages(self, place):
        return [shown for shown in self.platform.messages(place) if not _fades(shown)]

    def _excuse(self, message_id):
        """Only a message that was never written again can be one whose id the gateway did not learn."""
        index = self._last_write[message_id]
        call, later = self.platform.calls[index], self.platform.calls[index + 1 :]
        if self.platform.type not in WITHOUT_IDEMPOTENT_SENDS or call.op not in ("send", "start_stream"):
            return None
        if call.outcome == "lost":
            return "answer lost"
        following = next((each.at for each in later if each.place == call.place and each.op in WRITES), float("inf"))
        in_flight = (call.at - ARRIVES_LATE_S < at < min(call.at + IN_FLIGHT_S, following) for at in self._killed_at)
        return "killed" if any(in_flight) else None


def _fades(shown):
    """Telegram's native draft is no message, and goes by itself after 30 s."""
    return shown.id.startswith("draft:")

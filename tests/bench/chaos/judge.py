"""Compares what one bot's chats show with what was asked. It excuses only what docs/operating/guarantees.md does."""

import re
import time
from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

from tests.bench.chaos.errands import ON_CALL
from tests.bench.chaos.witness import REQUEST, WAITING
from tests.fakes.model import words

VIOLATIONS = (
    "unanswered",
    "text lost or out of order",
    "duplicates",
    "in the wrong chat",
    "left open",
    "stray messages",
    "wrong asker",
    "files that the model did not get",
    "old wording answered",
    "files not delivered",
    "tools run twice",
    "tools run without approval",
    "untrue reports of a tool",
    "tools cut short",
    "tools run without their right",
    "follow-ups heard twice",
    "deleted text read",
    "text outside its audience",
)
CLICKED_LATE = "No such request is waiting."
NOTES = {
    "confirmation": re.compile(r"Schedule (\d+) is set for [^\n]*"),
    "late": re.compile(r"This is late\. It was due on [^\n]*"),
    "clicked late": re.compile(re.escape(CLICKED_LATE)),
    "steering": re.compile(r"Got it\. I will take that into account[^\n]*|Continued below, with the new message\."),
    "stopped": re.compile(r"Stopped\."),
    "sign-in": re.compile(
        r"(Sign in to|You are signed in to|Your account on|I need your account on) tracker\b.*", re.DOTALL
    ),
}
WITH_A_REQUEST = ("approval", "shared account")
SCHEDULED = ("scheduled text", "scheduled prompt", "every minute")


class Finding(NamedTuple):
    violation: str
    kind: str
    detail: str


class Judge:
    def __init__(self, witness, errands, effects):
        self._witness, self._errands, self._effects = witness, errands, effects
        self.findings = []
        self.excused = {}
        """Why each duplicate is inside the window, by message."""
        self.missed_edits = self.missed_deletions = 0
        self._texts, self._requests, self._files = defaultdict(list), defaultdict(list), defaultdict(list)
        self._others = []
        for shown in witness.messages():
            self._sort(shown)

    def judge(self, errands, minutes=range(0)):
        """`minutes` are those, counted from the epoch, in which a schedule for every minute was due."""
        for errand in errands:
            if errand.kind == "every minute":
                self._check_minutes(errand, minutes)
            else:
                self._check_text(errand, self._texts[errand.number])
            self._check_question(errand)
            self._check_files(errand)
            self._check_tool(errand)
            self._check_requests_to_the_model(errand)
            if errand.kind in WITH_A_REQUEST:
                self._check_approval(errand)
        self._check_links(errands)
        self._check_others(errands)
        self._check_closed()
        return self.findings

    def _sort(self, shown):
        owners = {self._errands.owner(word).number for word in words(shown.text)}
        for number in owners:
            self._texts[number].append(shown)
        if shown.file:
            self._files[shown.file[0]].append(shown)
        elif request := REQUEST.search(shown.text):
            self._requests[int(request[1])].append(shown)
        elif not owners:
            self._others.append(shown)

    def _check_text(self, errand, messages):
        said = {
            shown.id: [word for word in words(shown.text) if self._errands.owner(word) is errand] for shown in messages
        }

        def is_whole(kept):
            visible = [word for shown in kept for word in said[shown.id]]
            if self._witness.may_be_stopped(errand):
                # It was stopped at some word of some attempt.
                return len(set(visible)) == len(visible)
            return errand.complete and visible == errand.words

        if errand.deleted_at:
            # A reply that was stopped is not sent again, so its copy may be its only message.
            self.excused |= {
                each.id: why for each in messages if _is_open(each) and (why := self._witness.excuse(each))
            }
        if not messages:
            if not errand.optional:
                self._found("unanswered", errand)
        elif not self._holds_without_strays(errand, messages, is_whole):
            remaining = (word for shown in messages for word in said[shown.id])
            has_all = errand.complete and all(word in remaining for word in errand.words)
            self._found("duplicates" if has_all else "text lost or out of order", errand, messages)

    def _check_minutes(self, errand, minutes):
        """Each occurrence has the same words, so it is known by the minute in which it came."""
        by_minute, clock = defaultdict(list), time.time() - time.monotonic()
        for shown in self._texts[errand.number]:
            by_minute[int(self._witness.writes[shown.id][0].at + clock) // 60].append(shown)
        for minute in {*minutes, *by_minute}:
            self._check_text(errand, by_minute[minute])

    def _check_question(self, errand):
        heard, asked = errand.heard, errand.asked
        if not heard:
            return
        if heard.user != asked.user:
            self._found("wrong asker", errand)
        if heard.files != asked.files:
            self._found("files that the model did not get", errand)
        if heard.edited != asked.edited:
            if self._witness.may_miss_edit(errand):
                self.missed_edits += 1
            else:
                self._found("old wording answered", errand)

    def _check_files(self, errand):
        for name, content in errand.files_out.items():
            copies = self._files.pop(name, [])
            if not copies or any(shown.file[2] != content for shown in copies):
                self._found("files not delivered", errand, copies)
            elif not self._holds_without_strays(errand, copies, lambda kept: len(kept) == 1):
                self._found("duplicates", errand, copies)

    def _check_tool(self, errand):
        runs = self._effects.runs[errand.number]
        if runs > 1:
            self._found("tools run twice", errand)
        if errand.kind not in ("file out", "schedule") and errand.tool_succeeded and not runs:
            self._found("untrue reports of a tool", errand)
        if errand.number in self._effects.cut_short:
            self._found("tools cut short", errand)
        lacks_role = errand.kind == "restricted tool" and errand.user not in ON_CALL
        if runs and (lacks_role or self._effects.accounts.get(errand.number, errand.account) != errand.account):
            self._found("tools run without their right", errand)

    def _check_requests_to_the_model(self, errand):
        for fault in sorted(errand.faults):
            if fault == "deleted text read" and self._witness.may_miss_deletion(errand):
                self.missed_deletions += 1
            else:
                self._found(fault, errand)

    def _check_links(self, errands):
        """A link for signing in belongs in one private chat, where somebody has asked for their account."""
        asked_in = {errand.place for errand in errands if errand.kind == "account"}
        for places in self._witness.links.values():
            if len(places) > 1 or not places <= asked_in:
                self.findings.append(Finding("text outside its audience", "account", f"a link in {places}"))

    def _check_approval(self, errand):
        runs, requests = self._effects.runs[errand.number], self._requests[errand.number]
        if runs and errand.decision != "Approve":
            self._found("tools run without approval", errand)
        # A kill may come before the request is stored. Then there is none, and the tool cannot have run.
        if not requests and not errand.decision:
            return
        if not self._holds_without_strays(errand, requests, lambda kept: len(kept) == 1 and not _is_open(kept[0])):
            if len(requests) != 1:
                self._found("duplicates" if requests else "text lost or out of order", errand, requests)
            return
        [request] = [shown for shown in requests if shown.id not in self.excused]
        if not self._is_true(request.text, errand, runs):
            self._found("untrue reports of a tool", errand, requests)

    def _is_true(self, outcome, errand, runs):
        if "Approved by" in outcome:
            return errand.decision == "Approve" and (runs or "may or may not have taken effect" in outcome)
        if "Denied by" in outcome:
            return errand.decision == "Deny"
        return "the bot was restarted. Nothing was run" in outcome and not runs

    def _check_others(self, errands):
        """A message with none of the errands' words must be a note that one of them called for."""
        allowed = Counter()
        for errand in errands:
            allowed[errand.place, "confirmation"] += errand.kind == "schedule"
            allowed[errand.place, "late"] += errand.kind in SCHEDULED and len(self._texts[errand.number])
            allowed[errand.place, "steering"] += bool(errand.steers) + errand.was_steered
            allowed[errand.place, "stopped"] += bool(errand.deleted_at)
            allowed[errand.place, "sign-in"] += 2 * (errand.kind == "account") + errand.commands
            allowed[errand.place, "clicked late"] += self._may_have_clicked_late(errand)
        confirmed = set()
        others = [*self._others, *(shown for copies in self._files.values() for shown in copies)]
        # Of two copies of a note, the one with no excuse is the one that was called for.
        for shown in sorted(others, key=lambda shown: bool(self._witness.excuse(shown))):
            note = _note_in(shown.text)
            if allowed[shown.place, note] > 0 and shown.text not in confirmed and not _is_open(shown):
                allowed[shown.place, note] -= 1
                confirmed |= {shown.text} if note == "confirmation" else set()
            elif why := self._witness.excuse(shown):
                self.excused[shown.id] = why
            elif not _is_open(shown):
                self.findings.append(Finding("stray messages", "", str(shown)))

    def _may_have_clicked_late(self, errand):
        if not errand.decision:
            return False
        requested_at = min(self._witness.requests[errand.number].values())
        answers = [call.at for shown in self._texts[errand.number] for call in self._witness.writes[shown.id]]
        return self._witness.was_restarted(requested_at - 1, max(answers, default=0))

    def _check_closed(self):
        for shown in self._witness.messages():
            if _is_open(shown) and shown.id not in self.excused:
                self.findings.append(Finding("left open", "", str(shown)))

    def _holds_without_strays(self, errand, messages, holds):
        """Whether `holds` is true of the messages, once the fewest that are inside the window are left out."""
        if any(shown.place != errand.place for shown in messages):
            self._found("in the wrong chat", errand, messages)
        excuses = {shown.id: why for shown in messages if (why := self._witness.excuse(shown, messages))}
        for size in range(len(excuses) + 1):
            for strays in combinations(excuses, size):
                if holds([shown for shown in messages if shown.id not in strays]):
                    self.excused |= {id: excuses[id] for id in strays}
                    return True
        return False

    def _found(self, violation, errand, messages=()):
        texts = [f"{text[0]}..{text[-1]}" for text in errand.texts]
        lines = [f"errand {errand.number} in {errand.place} is {texts}, asked {errand.asked}, heard {errand.heard}"]
        if errand.edited_at:
            lines.append(f"edited at {errand.edited_at:.2f}")
        if errand.deleted_at:
            lines.append(f"deleted at {errand.deleted_at:.2f}, read again at {errand.read_again_at:.2f}")
        for shown in messages:
            calls = ", ".join(f"{call.op} {call.outcome} {call.at:.2f}" for call in self._witness.writes[shown.id][:3])
            lines.append(f"{shown.id} ({calls}): {shown.text[:40]!r}..{shown.text[-40:]!r}")
        self.findings.append(Finding(violation, errand.kind, "\n    ".join(lines)))


def _is_open(shown):
    return bool(shown.open or shown.buttons or "Running" in shown.text or WAITING in shown.text)


def _note_in(text):
    return next((note for note, pattern in NOTES.items() if pattern.fullmatch(text)), None)

"""The judge passes a sound record of each kind, and names what is wrong with a broken one."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from tests.bench.chaos.audiences import check_request
from tests.bench.chaos.effects import Effects, prepare_tools, read_effects
from tests.bench.chaos.errands import Errands, Heard, file_out, files_in
from tests.bench.chaos.judge import CLICKED_LATE, Judge
from tests.bench.chaos.memory import MemoryWatch, tree_mb
from tests.bench.chaos.witness import Witness
from tests.conftest import PLATFORMS, fake_platform
from tests.fakes.platform import GROUP, PRIVATE, Call, Shown

APPROVED, DENIED = "Approved by User 1.", "Denied by User 1."
RESTARTED = "Denied: the bot was restarted. Nothing was run."


class Record:
    """One errand, and a chat that is written by hand. A tenth of a second passes with each message."""

    def __init__(self, kind="question", platform="discord", **details):
        self.now, self.killed_at, self.runs = time.monotonic(), [], 0
        self.witness, self.errands = Witness(fake_platform(platform), self.killed_at), Errands()
        self.errand = self.errands.add(kind, "bot", PRIVATE, 1, complete=True, **details)
        self.effects = Effects()
        self.rewrite()

    def rewrite(self):
        self.errands.write(self.errand, 1)
        words = self.errand.words
        self.texts = {"whole": " ".join(words), "start": " ".join(words[:5]), "rest": " ".join(words[5:])}

    def show(self, text="whole", outcome="ok", place=PRIVATE, id=None, **fields):
        self.now += 0.1
        platform = self.witness.platform
        platform.calls.append(Call(self.now, "edit" if id else "send", place, {}, outcome))
        platform.show(Shown(id or str(len(platform.calls)), place, self.texts.get(text, text), **fields))
        return self

    def request(self, outcome, **fields):
        return self.show(f"May I run guarded_note?\n\nerrand: {self.errand.number}\n\n{outcome}", **fields)

    def kill(self, after_s=0.01):
        self.killed_at.append(self.now + after_s)
        self.now += after_s + 0.3
        return self

    def read_by(self, user, *texts, place=PRIVATE, bot="bot"):
        """The model gets these in a request for a later question, or with no `user` for a summary."""
        asked = [self.errands.add("question", bot, place, user, asked_at=self.now + 1)] if user else []
        messages = [{"role": "user", "content": self.texts.get(text, text)} for text in texts]
        check_request(self.errands, {"messages": messages}, asked)
        return self

    def verdict(self, minutes=()):
        self.effects.runs[self.errand.number] = self.runs
        self.judge = Judge(self.witness, self.errands, self.effects)
        return [finding.violation for finding in self.judge.judge([self.errand], minutes)]


@pytest.mark.parametrize("kind", ["question", "API post", "API prompt", "open message", "scheduled text"])
@pytest.mark.parametrize(
    ("sends", "verdict"),
    [
        (["start", "rest"], []),
        ([], ["unanswered"]),
        (["start"], ["text lost or out of order"]),
        (["rest", "start"], ["text lost or out of order"]),
        (["start", "whole"], ["duplicates"]),
        (["whole", "whole"], ["duplicates"]),
        (["whole", "Something went wrong."], ["stray messages"]),
        (["whole", CLICKED_LATE], ["stray messages"]),
    ],
)
def test_a_text_must_be_shown_whole_and_once(kind, sends, verdict):
    record = Record(kind)
    for text in sends:
        record.show(text)
    assert record.verdict() == verdict


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_duplicate_is_excused_only_where_there_is_a_window(platform):
    lost = Record(platform=platform).show("start", "lost", buttons={"Stop": "/stop"}).show()
    killed = Record(platform=platform).show("start", buttons={"Stop": "/stop"}).kill().show()
    for record, why in ((lost, "answer lost"), (killed, "killed")):
        expected = ([], [why]) if platform in ("telegram", "teams") else (["duplicates", "left open"], [])
        assert (record.verdict(), list(record.judge.excused.values())) == expected


def test_a_message_whose_id_was_known_has_no_excuse():
    killed_later = Record(platform="telegram").show("start").kill(after_s=2).show()
    went_on = Record(platform="telegram").show("start").show("start").kill().show(id="2")
    edited = Record(platform="telegram").show("start", "lost").show("start", id="1").kill().show()
    assert killed_later.verdict() == went_on.verdict() == edited.verdict() == ["duplicates"]


@pytest.mark.parametrize("unfinished", [{"buttons": {"Stop": "/stop"}}, {"open": True}])
def test_a_draft_must_be_closed(unfinished):
    assert Record().show(**unfinished).verdict() == ["left open"]


def test_an_answer_must_go_to_its_asker():
    assert Record().show(place=GROUP).verdict() == ["in the wrong chat"]
    assert Record(heard=Heard(2)).show().verdict() == ["wrong asker"]


def test_an_open_message_must_end_with_the_last_accepted_text():
    record = Record("open message").show()
    record.rewrite()
    assert record.verdict() == ["text lost or out of order"]
    assert record.show(id="1").verdict() == []


@pytest.mark.parametrize(("reached", "verdict"), [(3, []), (2, ["files that the model did not get"])])
def test_every_file_must_reach_the_model(reached, verdict):
    record = Record("album").show()
    text, *images = [record.errands.file_for(record.errand, image=image)[2] for image in (False, True, True)]
    record.errand.heard = Heard(1, files=files_in(text.decode(), images[: reached - 1]))
    assert record.verdict() == verdict


@pytest.mark.parametrize(
    ("platform", "away", "killed", "is_excused"),
    [
        ("discord", False, False, False),
        ("discord", True, False, True),
        ("discord", False, True, True),
        ("slack", True, False, True),
        ("slack", False, True, False),
        ("telegram", True, True, False),
        ("matrix", True, True, False),
    ],
)
def test_the_edited_wording_must_be_answered(platform, away, killed, is_excused):
    record = Record("edit", platform, heard=Heard(1), edited_while_away=away).show()
    record.errand.edited_at = record.now
    record.kill(after_s=0.01 if killed else 5)
    assert record.verdict() == ([] if is_excused else ["old wording answered"])
    record.errand.heard = Heard(1, edited=True)
    assert record.verdict() == []


@pytest.mark.parametrize(
    ("copies", "tail", "verdict"),
    [(1, "", []), (0, "", ["files not delivered"]), (1, "more", ["files not delivered"]), (2, "", ["duplicates"])],
)
def test_a_file_must_arrive_whole_and_once(copies, tail, verdict):
    record = Record("file out").show()
    name, text = file_out(record.errand)
    for _ in range(copies):
        record.show("", file=(name, "text/plain", (text + tail).encode()))
    assert record.verdict() == verdict


def test_a_schedule_whose_making_was_interrupted_fires_at_most_once():
    record = Record("scheduled text", optional=True)
    assert [record.verdict(), record.show().verdict(), record.show().verdict()] == [[], [], ["duplicates"]]


@pytest.mark.parametrize(("posts", "verdict"), [((1, 1), []), ((1, 0), ["unanswered"]), ((1, 2), ["duplicates"])])
def test_a_repeating_schedule_posts_once_each_time(posts, verdict):
    record, minutes = Record("every minute"), range(1000, 1002)
    for minute, count in zip(minutes, posts, strict=True):
        record.now = minute * 60 + 5 - time.time() + time.monotonic()
        for _ in range(count):
            record.show()
    assert record.verdict(minutes) == verdict


@pytest.mark.parametrize(("runs", "verdict"), [(1, []), (2, ["tools run twice"]), (0, ["untrue reports of a tool"])])
def test_a_tool_runs_once(runs, verdict):
    record = Record("tool", tool_succeeded=True).show()
    record.runs = runs
    assert record.verdict() == verdict


@pytest.mark.parametrize(
    ("decision", "outcomes", "runs", "verdict"),
    [
        ("Approve", [APPROVED], 1, []),
        ("Approve", [RESTARTED], 0, []),
        ("Deny", [DENIED], 0, []),
        ("Approve", [APPROVED], 2, ["tools run twice"]),
        ("Deny", [DENIED], 1, ["tools run without approval"]),
        ("", [], 1, ["tools run without approval"]),
        ("Approve", [RESTARTED], 1, ["untrue reports of a tool"]),
        ("Approve", [APPROVED], 0, ["untrue reports of a tool"]),
        ("Approve", [DENIED], 0, ["untrue reports of a tool"]),
        ("Approve", [RESTARTED, APPROVED], 1, ["duplicates"]),
        ("", ["Waiting for approval…"], 0, ["left open"]),
    ],
)
def test_a_request_is_obeyed_and_says_what_happened(decision, outcomes, runs, verdict):
    record = Record("approval", decision=decision)
    record.runs = runs
    for outcome in outcomes:
        record.request(outcome)
    assert record.show().verdict() == verdict


@pytest.mark.parametrize(("first_send", "verdict"), [("lost", []), ("ok", ["stray messages"])])
def test_a_click_that_came_after_a_kill_is_answered_once(first_send, verdict):
    record = Record("approval", "telegram", decision="Approve").request("Waiting for approval…").kill()
    record.request(RESTARTED, id="1").show(CLICKED_LATE, first_send).show(CLICKED_LATE).show()
    assert record.verdict() == verdict


def test_a_request_keeps_no_buttons():
    record = Record("approval", decision="Deny").request(DENIED, buttons={"Approve": "/approve 1"})
    assert record.show().verdict() == ["left open"]


def test_a_follow_up_is_heard_once():
    record = Record("follow-up", steers=object()).show()
    assert record.read_by(1, "job1", "more").verdict() == []
    assert record.read_by(1, "job1", "job1").verdict() == ["follow-ups heard twice"]


def test_only_a_rollout_may_cut_a_tool_short(tmp_path):
    record = Record("steered").show()
    prepare_tools(tmp_path)
    (tmp_path / "cancelled").write_text("1 5.0\n")
    for rollouts, verdict in (([(4, 6)], []), ([(1, 2)], ["tools cut short"])):
        record.effects = read_effects(tmp_path, SimpleNamespace(callers=[]), rollouts)
        assert record.verdict() == verdict


@pytest.mark.parametrize("text", ["job1", "whole"])
@pytest.mark.parametrize(
    ("platform", "away", "verdict"),
    [("slack", False, ["deleted text read"]), ("slack", True, []), ("matrix", True, ["deleted text read"])],
)
def test_a_deleted_question_and_its_answer_are_not_read_again(text, platform, away, verdict):
    record = Record("deletion", platform, deleted_while_away=away).show().read_by(1, text)
    record.errand.deleted_at = record.now
    assert record.verdict() == []
    assert record.read_by(1, text).verdict() == verdict


def test_a_reply_that_a_deletion_stopped_may_be_short_but_not_doubled():
    record = Record("deletion", optional=True, deleted_at=1).show("start").show("Stopped.")
    assert record.verdict() == []
    assert "duplicates" in record.show().verdict()


@pytest.mark.parametrize(("kill_after_s", "verdict"), [(0.01, []), (5, ["text lost or out of order"])])
def test_a_reply_that_was_shown_whole_is_stopped_only_if_a_kill_began_it_anew(kill_after_s, verdict):
    record = Record("deletion").show()
    record.errand.shown_at = record.now
    record.kill(kill_after_s).show("start", id="1").errand.deleted_at = record.now
    assert record.verdict() == verdict


@pytest.mark.parametrize(
    ("platform", "kill_after_s", "verdict"),
    [("teams", 0.01, []), ("teams", 5, ["left open"]), ("discord", 0.01, ["left open"])],
)
def test_a_deleted_questions_only_draft_may_stay_open_only_as_a_copy(platform, kill_after_s, verdict):
    record = Record("deletion", platform, optional=True, deleted_at=1).show("start", buttons={"Stop": "/stop"})
    assert record.kill(kill_after_s).verdict() == verdict
    assert len(record.judge.excused) == (not verdict)


@pytest.mark.parametrize("text", ["job1", "whole"])
@pytest.mark.parametrize("elsewhere", [{"place": GROUP}, {"bot": "other"}])
def test_the_model_reads_a_text_only_in_its_own_chat(text, elsewhere):
    record = Record().show()
    assert record.read_by(2, text).verdict() == []
    assert record.read_by(1, text, **elsewhere).verdict() == ["text outside its audience"]


@pytest.mark.parametrize("text", ["noted 1", '{"errand": 1}'])
@pytest.mark.parametrize(
    ("kind", "reader", "may_read"),
    [
        ("restricted tool", 2, True),
        ("restricted tool", 3, False),
        ("restricted tool", None, False),
        ("shared account", 1, True),
        ("shared account", 2, False),
        ("shared account", None, False),
    ],
)
def test_a_call_is_read_only_for_those_who_could_have_made_it(text, kind, reader, may_read):
    record = Record(kind)
    record.errand.place = GROUP
    record.show(place=GROUP).read_by(reader, text, place=GROUP)
    assert record.verdict() == ([] if may_read else ["text outside its audience"])


@pytest.mark.parametrize(("place", "verdict"), [(PRIVATE, []), (GROUP, ["text outside its audience"])])
def test_a_link_for_signing_in_is_shown_only_to_its_person(place, verdict):
    link = f"Sign in to tracker with this link. http://127.0.0.1:1/connect/{'a' * 32}"
    assert Record("account").show(link, place=place).show(id="1").verdict()[:1] == verdict


@pytest.mark.parametrize(
    ("kind", "user", "account", "has_right"),
    [
        ("restricted tool", 1, None, True),
        ("restricted tool", 3, None, False),
        ("account", 1, "bot/1", True),
        ("account", 1, "bot/2", False),
    ],
)
def test_a_tool_runs_only_with_its_askers_right(kind, user, account, has_right):
    record = Record(kind).show()
    record.errand.user, record.runs = user, 1
    record.effects.accounts = {1: account} if account else {}
    assert record.verdict() == ([] if has_right else ["tools run without their right"])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_spike_in_a_child_process_counts_toward_the_cap():
    child = "b'x' * 100_000_000; print(flush=True); input()"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with subprocess.Popen([sys.executable, "-c", parent], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        watches = [MemoryWatch(SimpleNamespace(process=process), cap_mb) for cap_mb in (100, 200)]
        for watch in watches:
            watch.sample()
        process.communicate(b"\n")
    assert [watch.over_cap for watch in watches] == [{process.pid}, set()]
    assert tree_mb(process.pid) == 0

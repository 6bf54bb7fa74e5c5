"""A short chaos run, and proof that its judge can fail."""

import time

import pytest

from tests.bench.chaos import Chaos, violations
from tests.bench.witness import Witness
from tests.conftest import fake_platform
from tests.fakes.model import words
from tests.fakes.platform import PRIVATE, Call, Shown


@pytest.mark.timeout(400)
async def test_kills_and_faults_break_no_guarantee(tmp_path):
    report = await Chaos(tmp_path, f"sqlite:///{tmp_path}/store.db", replies=80, kills=4, seed=1).run()
    assert not violations(report)
    assert report["platform faults"] and report["model streams broken"] and report["tool runs"]


@pytest.mark.parametrize(
    ("kind", "sends", "killed_after", "verdict", "excused"),
    [
        ("telegram", ["r1w0", "r1w1"], None, None, []),
        ("telegram", [], None, "unanswered", []),
        ("telegram", ["r1w0"], None, "text lost or out of order", []),
        ("telegram", ["r1w1", "r1w0"], None, "text lost or out of order", []),
        ("telegram", ["r1w0", "r1w0 r1w1"], None, "other duplicates", []),
        ("telegram", ["r1w0 lost", "r1w0 r1w1"], None, None, ["answer lost"]),
        ("telegram", ["r1w0", "r1w0 r1w1"], 0, None, ["killed"]),
        ("telegram", ["r1w0", "r1w0", "r1w1"], 2, "other duplicates", []),
        ("matrix", ["r1w0 lost", "r1w0 r1w1"], 0, "other duplicates", []),
    ],
)
def test_the_judge_excuses_only_the_stated_window(kind, sends, killed_after, verdict, excused):
    platform, now = fake_platform(kind), time.monotonic()
    witness = Witness(platform, [] if killed_after is None else [now + killed_after * 0.3 + 0.1])
    for number, text in enumerate(sends):
        platform.calls.append(Call(now + number * 0.3, "send", PRIVATE, {}, "lost" if "lost" in text else "ok"))
        platform.show(Shown(str(number), PRIVATE, text))
    assert witness.judge(PRIVATE, ["r1w0", "r1w1"], words) == verdict
    assert list(witness.excused.values()) == excused


def test_the_judge_finds_an_open_draft_and_a_stray_message():
    witness = Witness(platform := fake_platform("discord"), [])
    platform.calls.append(Call(0, "send", PRIVATE, {}))
    platform.show(Shown("1", PRIVATE, "r1w0", buttons={"Stop": "/stop"}))
    platform.show(Shown("2", PRIVATE, "Something went wrong."))
    assert list(witness.leftovers()) == ["drafts left open", "other duplicates"]

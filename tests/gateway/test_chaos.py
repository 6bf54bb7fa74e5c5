"""A short chaos run. `tests/bench/chaos/test_judge.py` shows that its judge can fail."""

import pytest

from tests.bench.chaos.run import Chaos


@pytest.mark.timeout(400)
async def test_kills_and_faults_break_no_guarantee(tmp_path):
    report = await Chaos(tmp_path, f"sqlite:///{tmp_path}/store.db", replies=200, kills=4, seed=1).run()
    assert not report.violations.total(), str(report)
    exercised = (
        "platform faults",
        "model streams broken",
        "tool runs",
        "files sent to the bot",
        "files sent by the bot",
        "rollouts",
        "turns that a follow-up joined",
        "deletions",
        "calls with the role that ran",
    )
    assert all(report.totals[name] for name in exercised)

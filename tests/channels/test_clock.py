import time
from email.utils import formatdate

import pytest

from channels.clock import ClockDifference
from channels.http import clock_ahead_s


@pytest.mark.parametrize("ahead_s", [0, 7200, -7200])
def test_the_difference_from_a_date_header(ahead_s):
    assert clock_ahead_s(formatdate(time.time() - ahead_s, usegmt=True)) == pytest.approx(ahead_s, abs=30)


@pytest.mark.parametrize("header", [None, "", "soon", "Sat, 26 Dec 99999 10:00:00 GMT"])
def test_an_unreadable_header_means_no_difference(header):
    assert clock_ahead_s(header) == 0


@pytest.mark.parametrize("jump_s", [7200, -7200])
def test_a_measured_difference_follows_a_jump_of_the_clock(monkeypatch, jump_s):
    class Platform:
        ahead_s = ClockDifference()

    measured, unmeasured = Platform(), Platform()
    measured.ahead_s = 30
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + jump_s)
    assert (measured.ahead_s, unmeasured.ahead_s) == (pytest.approx(30 + jump_s, abs=5), 0)

import time
from email.utils import formatdate

import pytest

from channels.http import clock_ahead_s


@pytest.mark.parametrize("ahead_s", [0, 7200, -7200])
def test_the_difference_from_a_date_header(ahead_s):
    assert clock_ahead_s(formatdate(time.time() - ahead_s, usegmt=True)) == pytest.approx(ahead_s, abs=30)


@pytest.mark.parametrize("header", [None, "", "soon", "Sat, 26 Dec 99999 10:00:00 GMT"])
def test_an_unreadable_header_means_no_difference(header):
    assert clock_ahead_s(header) == 0

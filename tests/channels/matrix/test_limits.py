from hypothesis import example, given, settings
from hypothesis import strategies as st

from channels.inbound import Route
from channels.matrix.adapter import MatrixChannel
from channels.matrix.settings import MatrixSettings

SETTINGS = MatrixSettings(homeserver="http://127.0.0.1", access_token="token")
LIMITS = MatrixChannel("bot", SETTINGS).limits("edit", Route("!room"))


def earliest_times(pauses):
    """When each call goes, if it is wanted that long after the one before and waits only for the windows."""
    times = []
    for pause in pauses:
        frees = [times[-limit.calls] + limit.seconds for limit in LIMITS if len(times) >= limit.calls]
        times.append(max([pause + (times[-1] if times else 0), *frees]))
    return times


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([0, 0, 0, 0, 1, 4, 9, 40]), min_size=70, max_size=100))
@example([0] * 200)
def test_the_windows_never_overdraw_the_default_allowance_of_synapse(pauses):
    full_again_at = 0
    for at in earliest_times(pauses):
        full_again_at = max(full_again_at, at) + 5
        assert full_again_at - at <= 10 * 5


def test_a_burst_is_followed_by_a_short_wait():
    assert earliest_times([0] * 14) == [0] * 10 + [10, 10, 20, 20]

"""Ideal pacing, against timetables that are short enough to check at a glance."""

import pytest

from tests.bench.ideal import DRAFT, FINAL, Limit, heard_at, shown_at


def writes(shown):
    return sorted(set(shown))


def test_first_and_last_words_go_at_once_and_the_rest_at_each_interval():
    [shown] = shown_at([[0, 3, 9, 11, 19, 21, 24]], delay_s=1, interval_s=10)
    assert shown == [1, 11, 11, 21, 21, 25, 25]


def test_a_word_after_a_long_silence_goes_at_once():
    assert shown_at([[0, 35, 36, 50]], 1, 10) == [[1, 36, 46, 51]]


def test_a_write_waits_for_the_answer_to_the_one_before():
    assert shown_at([[0, 1]], 3, 10) == [[3, 9]]


def test_words_that_come_together_take_one_write():
    assert shown_at([[5, 5, 5]], 1, 10) == [[6, 6, 6]]


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (Limit(4, 12), [0, 3, 6, 8]),
        (Limit(4, 12, spread=False), [0, 1, 2, 3, 12]),
        (Limit(4, 12, (DRAFT, FINAL)), [0, 1, 4, 7, 8]),
        (Limit(3, 9), [0, 3, 6, 9]),
    ],
)
def test_a_limit_stretches_the_drafts_and_holds_back_the_final_write_only_when_full(limit, expected):
    [shown] = shown_at([list(range(9))], 0, 1, [limit])
    assert writes(shown) == expected


@pytest.mark.parametrize(("resets", "final_at"), [(False, 6), (True, 5)])
def test_a_span_that_resets_forgets_all_its_calls(resets, final_at):
    [shown] = shown_at([[0, 2, 4, 5]], 0, 2, [Limit(2, 4, resets=resets)])
    assert shown == [0, 2, 4, final_at]


def test_replies_take_turns_at_a_shared_limit_and_not_at_their_own():
    replies = [list(range(10)), list(range(10))]
    shared = shown_at(replies, 0, 1, [Limit(50, 100, (DRAFT,))])
    assert [writes(shown) for shown in shared] == [[0, 1, 5, 9], [0, 3, 7, 9]]
    own = shown_at(replies, 0, 1, [Limit(50, 100, (DRAFT,), per_chat=True)])
    assert [writes(shown) for shown in own] == [[0, 1, 3, 5, 7, 9]] * 2


def test_first_words_go_ahead_of_a_draft_that_has_waited_longer():
    early, late = shown_at([[0, 1, 20], [3]], 0, 1, [Limit(1, 4)])
    assert (early, late) == ([0, 8, 20], [4])


def test_a_crowd_never_passes_the_limit_and_no_word_is_shown_early():
    replies = [[chat * 5 + word * 7 for word in range(60)] for chat in range(20)]
    shown = shown_at(replies, 2, 40, [Limit(5, 50)])
    made_at = sorted(at for reply in shown for at in writes(reply))
    assert min(later - at for at, later in zip(made_at, made_at[5:], strict=False)) == 50
    for left, seen in zip(replies, shown, strict=True):
        assert all(seen_at >= left_at + 2 for left_at, seen_at in zip(left, seen, strict=True))


def test_a_question_that_misses_a_poll_waits_for_the_next():
    asked_at = [0, 1, 5, 10, 11, 40]
    assert heard_at(asked_at, 5, polled=False) == [5, 6, 10, 15, 16, 45]
    assert heard_at(asked_at, 5, polled=True) == [5, 15, 15, 15, 25, 45]

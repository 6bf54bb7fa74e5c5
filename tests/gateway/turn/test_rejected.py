import pytest

from gateway.turn.ending import was_rejected
from providers.messages import AssistantMessage, TextContent


def failed(kind, *text):
    return AssistantMessage([TextContent(each) for each in text], "error", error_kind=kind)


@pytest.mark.parametrize(
    ("last", "ran_tools", "rejected"),
    [
        (AssistantMessage([TextContent("fine")]), False, False),
        (failed("unavailable"), False, True),
        (failed("unavailable"), True, False),
        (failed("truncated", "half"), False, False),
        (failed("refusal", "half"), False, True),
        (failed("bad_request"), True, True),
    ],
)
def test_only_an_answer_that_began_and_broke_off_keeps_its_question_after_a_failure(last, ran_tools, rejected):
    assert was_rejected(last, ran_tools=ran_tools) == rejected

import aiohttp
import pytest

from tests.fakes.model import FakeModel

ASK, CALL = {"role": "user"}, {"role": "assistant", "tool_calls": [{"id": "a"}]}
RESULT = {"role": "tool", "tool_call_id": "a"}


@pytest.mark.parametrize(
    ("messages", "status"),
    [([CALL, RESULT], 200), ([CALL], 400), ([CALL, ASK, RESULT], 400), ([RESULT], 400), ([CALL, RESULT, RESULT], 400)],
)
async def test_the_fake_wants_one_result_for_each_call(messages, status):
    async with FakeModel() as model, aiohttp.ClientSession() as session:
        response = await session.post(f"{model.url}/v1/chat/completions", json={"messages": [ASK, *messages]})
        assert response.status == status

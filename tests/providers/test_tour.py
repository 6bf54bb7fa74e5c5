import pytest
from markdown_it import MarkdownIt

from draftwire import Agent
from providers import tour


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr(tour, "WORD_DELAY_S", 0)


async def test_it_says_that_it_is_scripted_and_streams_markdown():
    stream = await tour.Tour().stream([])
    deltas = [event.delta async for event in stream if event.type == "text_delta"]
    message = await stream.result()
    assert len(deltas) > 50
    assert "scripted" in message.text.splitlines()[0]
    kinds = MarkdownIt("commonmark").enable("table").render(message.text)
    assert all(tag in kinds for tag in ("<strong>", "<em>", "<ul>", "<table>", "<pre>"))
    assert "OPENAI_API_KEY" in message.text
    assert not message.tool_calls


async def test_each_turn_calls_the_clock_and_uses_its_result():
    times = iter(["half past nine", "ten sharp"])

    def current_time() -> str:
        """The time."""
        return next(times)

    agent = Agent(tour.Tour(), tools=[current_time])
    assert "It answered: half past nine" in (await agent.prompt("hello")).text
    assert "It answered: ten sharp" in (await agent.prompt("again")).text


async def test_a_failed_call_is_not_passed_off_as_the_time():
    def current_time() -> str:
        """The time."""
        raise RuntimeError("no clock")

    answer = await Agent(tour.Tour(), tools=[current_time]).prompt("hello")
    assert answer.text.startswith("The call did not go through")
    assert "OPENAI_API_KEY" in answer.text

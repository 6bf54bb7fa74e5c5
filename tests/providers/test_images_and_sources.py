"""Images that go to a model and come from one, the sources of a search, and calls that a server did not parse."""

import json

import pytest
from structlog.testing import capture_logs

from draftwire import Agent
from gateway.agent.model_call import _warn_once_of_unparsed_calls
from providers.builder import MAX_REPLY_CHARS
from providers.messages import (
    AssistantMessage,
    Citation,
    TextContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    images_in,
)
from tests.providers.sdk_types import check
from tests.providers.test_failover import turn
from tests.providers.test_requests import IMAGE, result, sent, user
from tests.providers.wire import HELLO, WEATHER, ask, block, chat, dumps, end, gemini, item, ollama, sse, text, thought

CHAT, RESPONSES = "openai_compatible", "openai_responses"
PAGE = {"url": "https://example.org/tides", "title": "Tides"}
IMAGE_PART = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE.data}"}}


@pytest.mark.parametrize("takes_images", [True, False])
async def test_a_tools_image_reaches_a_model_that_takes_images(takes_images, kind, server, connect):
    calls = AssistantMessage([ToolCall(name, "weather", {}) for name in "ab"], "tool_use")
    history = [*HELLO, calls, ToolResultMessage("a", "weather", [IMAGE]), result("b")]
    body = await sent(kind, server, connect(kind, images=takes_images), history, tools=[WEATHER])
    check(kind, body)
    said = json.dumps(body)
    assert (said.count(IMAGE.data), "cannot see" in said) == (takes_images, not takes_images)
    if takes_images:
        comes_after_the_results = said.index(IMAGE.data) > said.index("sunny")
        assert comes_after_the_results == (kind not in ("anthropic", RESPONSES))


@pytest.mark.parametrize(
    ("status", "said", "is_about_images"),
    [
        (404, "No endpoints found that support image input", True),
        (500, "image input is not supported - hint: provide the mmproj", True),
        (413, "image exceeds 5 MB maximum", True),
        (200, "This is not a multimodal model", True),
        (404, "model 'm-vision' not found", False),
        (503, "m-vision is being provisioned", False),
    ],
)
async def test_an_error_about_images_is_not_retried_and_rests_no_provider(
    status, said, is_about_images, server, connect
):
    server.send(dumps({"error": {"message": said}}), status=status)
    provider = connect(model="m-vision", max_retries=2)
    message, _ = await turn([provider], lambda provider: ask(provider, [UserMessage([IMAGE])]))
    assert (message.error_kind == "bad_request") == (provider.cooldown_until == 0) == is_about_images
    assert not is_about_images or (len(server.requests) == 1 and "images: false" in message.error_message)


@pytest.mark.parametrize(
    ("kind", "piece"),
    [
        (CHAT, chat({"images": [IMAGE_PART]})),
        (CHAT, chat({"content": [IMAGE_PART]})),
        (RESPONSES, thought(RESPONSES) + item("done", 2, type="image_generation_call", id="ig", result=IMAGE.data)),
        ("gemini", gemini({"inlineData": {"mimeType": "image/png", "data": IMAGE.data}, "thoughtSignature": "s"})),
        ("ollama", ollama(images=[IMAGE.data])),
    ],
)
async def test_a_generated_image_is_decoded_and_goes_back_as_a_note(kind, piece, server, connect):
    provider = connect(kind)
    server.send(piece, end(kind))
    message = await ask(provider)
    assert images_in(message) == [IMAGE] and repr(message).count(IMAGE.data) == 1
    body = await sent(kind, server, provider, [*HELLO, message, user("more")])
    check(kind, body)
    assert "An image was generated" in json.dumps(body) and "rs_1" not in json.dumps(body)


async def test_an_image_that_is_only_named_by_its_address_stays_an_address(server, connect):
    server.send(chat({"images": [{"image_url": {"url": server.url}}]}), end(CHAT))
    message = await ask(connect())
    assert message.text.strip() == server.url and not images_in(message)


async def test_a_picture_in_the_text_may_be_longer_than_any_reply(server, connect):
    server.send(text(CHAT, "data:image/png;base64,"), text(CHAT, "A" * MAX_REPLY_CHARS), end(CHAT))
    assert (await ask(connect())).stop_reason == "stop"


@pytest.mark.parametrize(
    ("kind", "piece"),
    [
        (CHAT, chat(citations=[PAGE["url"], "file:///etc/hosts"], search_results=[PAGE]) * 2),
        (CHAT, chat({"annotations": [{"type": "url_citation", "url_citation": PAGE}]})),
        (CHAT, chat({"executed_tools": [{"index": 0, "type": "search", "search_results": {"results": [PAGE]}}]})),
        (RESPONSES, sse({"type": "response.output_text.annotation.added", "annotation": PAGE})),
        (RESPONSES, item("done", 0, type="message", id="m", content=[{"text": "Six.", "annotations": [PAGE]}])),
        ("anthropic", block(0, {"type": "text"}, {"type": "citations_delta", "citation": PAGE})),
        (
            "gemini",
            sse({"candidates": [{"groundingMetadata": {"groundingChunks": [{"web": {"uri": PAGE["url"], **PAGE}}]}}]}),
        ),
    ],
)
async def test_a_searchs_sources_are_kept(kind, piece, server, connect):
    server.send(piece, end(kind))
    assert (await ask(connect(kind))).citations == (Citation(**PAGE),)


@pytest.mark.parametrize(
    ("written", "is_whole_answer", "warnings"),
    [
        ('<think>Hm.</think>{"name": "clock", "arguments": {}}', True, 1),
        ('Wait. <tool_call>{"name": "clock", "arguments": {}}</tool_call>', False, 1),
        ('{"name": "Ada", "arguments": {}}', False, 0),
    ],
)
async def test_a_call_in_the_text_is_not_run_and_the_log_says_so_once(
    written, is_whole_answer, warnings, server, connect
):
    def clock() -> str:
        """The time."""

    _warn_once_of_unparsed_calls.cache_clear()
    server.send(text(CHAT, written), end(CHAT))
    agent = Agent(connect(), tools=[clock])
    with capture_logs() as logs:
        answers = [await agent.prompt("Time?") for _ in range(2)]
    assert [message.role for message in agent.messages] == ["user", "assistant"] * 2
    assert (answers[1].content, answers[1].is_unparsed_call) == ([TextContent(written)], is_whole_answer)
    assert sum("not parsing tool calls" in line["event"] for line in logs) == warnings

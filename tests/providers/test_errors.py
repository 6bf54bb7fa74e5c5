import socket
import time
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from providers.errors import REMEDIES
from providers.http.retry import requested_wait_s
from tests.providers.wire import (
    HOLD,
    KEY,
    WireServer,
    ask,
    call,
    chat,
    dumps,
    end,
    gemini,
    message_stop,
    response_end,
    sse,
    text,
)

CHAT, RESPONSES = "openai_compatible", "openai_responses"


@pytest.mark.parametrize(
    ("status", "body", "error_kind", "attempts"),
    [
        (401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}, "auth", 1),
        (400, [{"error": {"message": "API key not valid.", "status": "INVALID_ARGUMENT"}}], "auth", 1),
        (404, {"error": "model 'm' not found"}, "unknown_model", 1),
        (400, {"message": "Invalid model: m"}, "unknown_model", 1),
        (429, {"error": {"message": "Check your plan", "code": "insufficient_quota"}}, "quota", 1),
        (429, {"error": {"details": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}}, "quota", 1),
        (400, {"error": {"message": "Your credit balance is too low"}}, "quota", 1),
        (400, {"error": {"message": "prompt is too long: 9 > 8"}}, "context_overflow", 1),
        (400, {"error": {"message": "Your request exceeded model token limit: 8"}}, "context_overflow", 1),
        (400, {"message": "Input is too long for requested model."}, "context_overflow", 1),
        (500, {"error": {"message": "Context size has been exceeded."}}, "context_overflow", 1),
        (400, {"error": "The model is loaded with context length of only 4096 tokens"}, "context_overflow", 1),
        (400, {"error": "The number of tokens to keep is greater than the context length"}, "context_overflow", 1),
        (400, {"error": "the prompt is longer than the context length"}, "context_overflow", 1),
        (429, {"error": {"message": "Request too large for m. The input must be reduced."}}, "context_overflow", 1),
        (400, {"error": {"code": "content_filter"}}, "refusal", 1),
        (422, {"detail": [{"msg": "unknown field"}]}, "bad_request", 1),
        (429, {"error": {"message": "Too many tokens a minute: reduce the length"}}, "rate_limit", 3),
        *((status, "<html>", "unavailable", 3) for status in (408, 409, 502, 529)),
    ],
)
async def test_a_rejection_names_cause_and_remedy(status, body, error_kind, attempts, server, connect):
    server.send(body.encode() if isinstance(body, str) else dumps(body), status=status)
    message = await ask(connect(max_retries=2))
    assert (message.stop_reason, message.error_kind, len(server.requests)) == ("error", error_kind, attempts)
    assert f"HTTP {status}" in message.error_message and REMEDIES[error_kind] in message.error_message
    assert KEY not in repr(message)


@pytest.mark.parametrize(
    ("kind", "failure", "error_kind"),
    [
        (CHAT, chat(None, "stop") + sse({"error": {"code": 429, "message": "slow down"}}), "rate_limit"),
        (CHAT, b'event: error\ndata: {"message":"bad call","status_code":400}\n\n', "bad_request"),
        (CHAT, chat(None, "error"), "unavailable"),
        (CHAT, sse({"error": {"message": "Cannot truncate: n_keep (15028) >= n_ctx (7424)"}}), "context_overflow"),
        (CHAT, chat(x_groq={"error": "over_capacity"}) + end(CHAT), "unavailable"),
        (CHAT, chat(None, "content_filter"), "refusal"),
        (CHAT, b"data: {broken}\n\n" + end(CHAT), "unavailable"),
        (CHAT, chat({"content": 5}) + end(CHAT), "unavailable"),
        (RESPONSES, sse({"type": "error", "code": "server_error", "message": "x"}), "unavailable"),
        (RESPONSES, response_end("failed", error={"code": "context_length_exceeded"}), "context_overflow"),
        (RESPONSES, response_end("incomplete", incomplete_details={"reason": "content_filter"}), "refusal"),
        ("anthropic", sse({"type": "error", "error": {"type": "overloaded_error"}}), "unavailable"),
        ("anthropic", message_stop("refusal"), "refusal"),
        ("anthropic", message_stop("schema_enforcement_failed"), "unavailable"),
        ("ollama", b'{"error":"the runner stopped"}\n', "unavailable"),
        ("gemini", sse({"error": {"code": 503, "message": "overloaded"}}), "unavailable"),
        ("gemini", gemini(finish="SAFETY"), "refusal"),
        ("gemini", gemini(finish="MALFORMED_FUNCTION_CALL"), "unavailable"),
        ("gemini", sse({"promptFeedback": {"blockReason": "OTHER"}}), "refusal"),
    ],
)
async def test_a_failure_in_the_stream_keeps_the_text_and_no_calls(kind, failure, error_kind, server, connect):
    server.send(text(kind, "a") + call(kind) + failure)
    message = await ask(connect(kind, max_retries=2))
    assert (message.error_kind, message.text, message.tool_calls, len(server.requests)) == (error_kind, "a", [], 1)


@pytest.mark.parametrize(
    ("kind", "declined"),
    [(CHAT, chat({"refusal": "No."})), (RESPONSES, sse({"type": "response.refusal.delta", "delta": "No."}))],
)
async def test_a_refusals_text_is_kept(kind, declined, server, connect):
    server.send(declined, end(kind))
    message = await ask(connect(kind))
    assert (message.error_kind, message.text) == ("refusal", "No.")


IMAGE = b'data: {"choices":[{"delta":{"images":[{"image_url":"data:image/png;base64,%b"}]}}]}\n\n'


@pytest.mark.parametrize(
    "pieces",
    [
        [b"data: ", *[b"x" * 2**20] * 9],
        [b"data: " + b"x" * 2**20 + b"\n"] * 9,
        [text(CHAT, "x" * 2**19)] * 5,
        [text(CHAT, "🙂 data:image/png;base64,"), *[text(CHAT, "x" * 2**20)] * 6],
        [IMAGE % (b"x" * 2**20)] * 43,
    ],
    ids=["line", "event", "reply", "picture", "images"],
)
async def test_too_much_is_refused_before_it_ends(pieces, server, connect):
    server.send(*pieces, HOLD)
    assert (await ask(connect())).error_kind == "too_large"
    await server.hung_up.wait()


async def test_a_refused_connection_is_a_message(connect):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        message = await ask(connect(base_url=f"http://127.0.0.1:{reserved.getsockname()[1]}"))
    assert message.error_kind == "unavailable"


async def test_a_redirect_is_not_followed(server, connect):
    async with WireServer() as other:
        server.send(status=307, headers={"Location": other.url})
        message = await ask(connect("anthropic"))
    assert other.url in message.error_message and not other.requests


async def test_retry_after_is_obeyed(server, connect):
    server.send(status=429, headers={"Retry-After": "0.2"})
    server.send(end(CHAT))
    began = time.monotonic()
    assert (await ask(connect(max_retries=1))).stop_reason == "stop"
    assert time.monotonic() - began >= 0.19


@pytest.mark.parametrize(
    ("status", "headers", "attempts"),
    [(429, {"Retry-After": "600"}, 1), (500, {"x-should-retry": "false"}, 1), (400, {"x-should-retry": "true"}, 2)],
)
async def test_the_server_can_say_whether_to_retry(status, headers, attempts, server, connect):
    server.send(status=status, headers=headers)
    await ask(connect(max_retries=1))
    assert len(server.requests) == attempts


def test_every_way_of_asking_for_a_wait():
    assert requested_wait_s({"retry-after-ms": "250", "retry-after": "9"}, "") == 0.25
    assert 50 < requested_wait_s({"retry-after": formatdate(time.time() + 100, usegmt=True)}, "") <= 100
    assert requested_wait_s({}, '{"retryDelay": "7s"}') == 7
    assert requested_wait_s({"retry-after": "soon"}, "") is None


@pytest.mark.parametrize(
    "mistake",
    [
        {"base_url": "localhost:11434"},
        {"proxy": "ftp://127.0.0.1"},
        {"server_tools": ["websearch"]},
        {"type": "ollama", "server_tools": ["web_search"]},
    ],
)
def test_unusable_settings_are_refused_at_once(mistake, connect):
    with pytest.raises(ValidationError, match=list(mistake)[-1]):
        connect(**mistake)


async def test_a_header_with_a_line_break_is_a_message_without_its_value(connect):
    message = await ask(connect(extra_headers={"x-token": "hidden\nmore"}))
    assert message.error_kind == "bad_request" and "hidden" not in message.error_message

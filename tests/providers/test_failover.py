import time

import pytest

from providers.base import Provider
from providers.http.failover import with_failover
from providers.messages import AssistantMessage
from tests.providers.wire import WireServer, ask, end, message_stop, text

CHAT = "openai_compatible"


@pytest.fixture
async def spare():
    async with WireServer() as server:
        server.send(text("anthropic", "spare"), end("anthropic"))
        yield server


@pytest.fixture
def providers(connect, spare):
    return [connect(max_retries=2), connect("anthropic", base_url=spare.url)]


async def turn(providers, attempt=ask):
    discarded = []

    async def discard(message):
        discarded.append(message.text)

    return await with_failover(providers, attempt, discard), discarded


async def test_a_stream_that_keeps_breaking_is_retried_and_then_handed_over(server, providers):
    server.send(text(CHAT, "One."))
    message, discarded = await turn(providers)
    assert (message.text, discarded, len(server.requests)) == ("spare", ["One."] * 3, 3)


async def test_the_last_failure_is_returned_and_not_discarded(server, providers):
    server.send(text(CHAT, "One."))
    message, discarded = await turn(providers[:1])
    assert (message.error_kind, message.text, len(discarded)) == ("truncated", "One.", 2)


@pytest.mark.parametrize("statuses", [[503], [503, 200], [503, 503, 200], [200, 503], [200, 200, 503]])
async def test_retries_before_and_after_the_body_share_one_allowance(statuses, server, providers):
    for status in statuses:
        server.send(status=status)
    assert (await turn(providers))[0].text == "spare"
    assert len(server.requests) == 3


async def test_a_paused_turn_gets_no_fresh_allowance(server, connect):
    for _ in range(3):
        server.send(status=503)
        server.send(text("anthropic", "a"), message_stop("pause_turn"))
    message, _ = await turn([connect("anthropic", max_retries=1)])
    assert (message.error_kind, len(server.requests)) == ("unavailable", 3)


@pytest.mark.parametrize(
    ("status", "said", "handed_over", "rested"),
    [
        (401, b"", True, True),
        (400, b"malformed", True, False),
        (400, b"prompt is too long", False, False),
        (400, b"content_filter", False, False),
    ],
)
async def test_a_permanent_error_is_not_retried(status, said, handed_over, rested, server, providers):
    server.send(said, status=status)
    for _ in range(2):
        message, discarded = await turn(providers)
        assert (message.text == "spare") == handed_over
    assert len(server.requests) == (1 if rested else 2)
    assert len(discarded) == (handed_over and not rested)


async def test_a_provider_is_first_again_after_its_rest(server, providers):
    server.send(status=429, headers={"Retry-After": "600"})
    server.send(text(CHAT, "main"), end(CHAT))
    assert [(await turn(providers))[0].text for _ in range(2)] == ["spare", "spare"]
    assert providers[0].cooldown_until > time.monotonic() + 400
    providers[0].cooldown_until = time.monotonic()
    assert (await turn(providers))[0].text == "main"


async def test_when_all_are_resting_the_first_is_still_tried(server, providers):
    server.send(text(CHAT, "main"), end(CHAT))
    for provider in providers:
        provider.cooldown_until = time.monotonic() + 600
    assert (await turn(providers))[0].text == "main"
    assert providers[0].cooldown_until == 0


async def test_an_abort_is_final():
    async def aborted(provider):
        return AssistantMessage(stop_reason="aborted")

    providers = [Provider(), Provider()]
    assert await turn(providers, aborted) == (AssistantMessage(stop_reason="aborted"), [])
    assert providers[0].cooldown_until == 0

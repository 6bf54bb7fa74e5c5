"""Keeps as many connections to the gateway as Discord asks for. One connection may serve at most 2,500 servers.

Each shard is one of the SDK's ordinary clients. Its `AutoShardedClient` begins a new session after one failed attempt
to resume, which loses events, and tries for ever to connect without telling anybody.
"""

import asyncio
from collections.abc import Callable

import structlog

from channels.base import Sink
from channels.discord.client import GatewayClient
from channels.errors import ChannelError
from config.payloads import Json

IDENTIFY_INTERVAL_S = 5.0
"""Discord lets `max_concurrency` shards begin a session in this time."""
log = structlog.get_logger()


async def stream_shards(first: GatewayClient, sink: Sink, handlers: dict[str, Callable[[Json], None]]) -> None:
    """Runs until one shard fails. The next call asks for the number again, because the bot may have outgrown it."""
    count, at_once = await _wanted(first)
    shards = first.divide(count)

    async def run(number: int) -> None:
        if number:
            await shards[number].log_in()
        if number >= at_once:
            await shards[number - at_once].in_session.wait()
            await asyncio.sleep(IDENTIFY_INTERVAL_S)
        await shards[number].stream(sink, handlers)

    try:
        async with asyncio.TaskGroup() as tasks:
            for number in range(count):
                tasks.create_task(run(number))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        await asyncio.gather(*(shard.release() for shard in shards[1:]))


async def _wanted(client: GatewayClient) -> tuple[int, int]:
    """How many shards there should be, and how many of them may begin a session together."""
    try:
        advice = await client.rest.get("/gateway/bot")
    except ChannelError as error:
        # The gateway often works while the API does not, and it says so itself if the number is too small.
        log.info("number of shards not looked up", cause=str(error))
        return len(client.shards), 1
    return advice.get("shards", 1), advice.get("session_start_limit", {}).get("max_concurrency", 1)

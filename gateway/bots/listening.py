"""A replica's listening to the platform, which may outlast its ownership of the bot.

Some platforms never deliver what is said while nobody listens. There the old owner goes on storing messages until the
next one has noted in the store that it listens. A message that both hear has one key, and so is stored once. Elsewhere
the old owner stops at once, because the platform keeps the messages and two listeners would conflict.
"""

import asyncio

import structlog

from gateway.bots.connection import Connection
from gateway.store.leases import Leases
from gateway.store.platform_state import LISTENING_EPOCH, PlatformState
from gateway.tasks import Tasks

POLL_S = 0.2
OVERLAP_S = 1.5
"""How long both listen, so that what was on its way to the old owner is stored."""
LONGEST_WAIT_S = 10.0
"""How long a replica that is stopping waits for the next owner to listen."""
log = structlog.get_logger()


class Listening:
    def __init__(self, connection: Connection, leases: Leases) -> None:
        self._connection = connection
        self._leases = leases
        self._listener = Tasks()
        self._handover = Tasks()
        self._bot = ""

    async def start(self, state: PlatformState, epoch: int | None) -> None:
        """Listens as the owner, and returns once an earlier owner has been told so."""
        await self._handover.close()
        if self._listener:
            # The bot has come back before anybody else listened. A search for missed messages may have been cut short.
            self._connection.catch_up()
        else:
            self._listener.spawn(self._connection.listen())
        if epoch is not None and self._connection.channel.overlaps_listeners:
            while not self._connection.connected:  # noqa: ASYNC110
                await asyncio.sleep(POLL_S)
            await state.write({LISTENING_EPOCH: str(epoch)})

    def hand_over(self, bot: str, state: PlatformState, epoch: int) -> None:
        """Goes on until an owner with a later epoch listens. `state` carries no epoch."""
        self._bot = bot
        self._handover.cancel()
        if self._listener:
            self._handover.spawn(self._end_after_next_owner(state, epoch))

    def cancel(self) -> None:
        self._handover.cancel()
        self._listener.cancel()

    async def stop(self) -> None:
        await self._handover.close()
        await self._listener.close()

    async def close(self) -> None:
        """Like `stop`, but a handover may first end, for as long as some replica is there to take the bot."""
        try:
            async with asyncio.timeout(LONGEST_WAIT_S):
                while self._handover and self._leases.is_wanted_elsewhere(self._bot):  # noqa: ASYNC110
                    await asyncio.sleep(POLL_S)
        except TimeoutError:
            log.warning("the next owner does not listen yet, so messages may be missed")
        finally:
            await self.stop()

    async def _end_after_next_owner(self, state: PlatformState, epoch: int) -> None:
        while int(await state.read(LISTENING_EPOCH) or 0) <= epoch:  # noqa: ASYNC110
            await asyncio.sleep(POLL_S)
        await asyncio.sleep(OVERLAP_S)
        await self._listener.close()
        log.info("listening handed over")

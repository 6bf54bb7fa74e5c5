"""The `State` that an adapter is given."""

from collections.abc import Mapping

from channels.errors import Unavailable
from gateway.store.bot_store import BotStore
from gateway.store.errors import LeaseLost

_NOT_THE_OWNER = "this process does not own the bot"


class StoredState:
    def __init__(self, store: BotStore, *, owned: bool) -> None:
        """An owner's `store` carries the epoch of its lease, so that nothing is written once the lease is lost."""
        self._platform, self._owned = store.platform, owned

    async def read(self, key: str) -> str | None:
        try:
            return await self._platform.read(key)
        except LeaseLost:
            raise Unavailable(_NOT_THE_OWNER) from None

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        if not self._owned:
            raise Unavailable(_NOT_THE_OWNER)
        try:
            await self._platform.write(values, keep_s)
        except LeaseLost:
            raise Unavailable(_NOT_THE_OWNER) from None

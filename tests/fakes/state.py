"""An adapter's state without a store."""

from channels.contract.bot import MemoryState

__all__ = ["MemoryState"]

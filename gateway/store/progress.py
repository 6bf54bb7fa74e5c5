"""What is stored of a delivery: enough to find its messages again after a crash."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    messages: tuple[str, ...] = ()
    streams: tuple[str, ...] = ()
    sends: int = 0
    """How many messages were ever created. The next nonce follows from it."""
    sending: bool = False
    """A send was begun, and may have taken effect."""

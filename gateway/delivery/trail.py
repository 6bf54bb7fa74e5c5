"""What one writer's calls may have left in the chat, for when its replica turns out to have lost the lease."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from channels.base import Op
from channels.errors import ChannelError, OutcomeUnknown
from gateway.delivery.step import CREATING


@dataclass(slots=True)
class Trail:
    landed_by: float = -math.inf
    """By `time.monotonic()`. None of the calls that have ended takes effect after this."""
    creating: bool = False
    """A call is under way whose answer alone tells the id of a new message."""
    created: str = ""
    """The id of the newest message, which the store may have refused."""
    created_stream: bool = False
    created_at: float = -math.inf
    """When the newest message was made, by `time.monotonic()`."""
    has_deleted: bool = False
    calls: Counter[str] = field(default_factory=Counter)
    """How many were made, by their kind and the error that they met, if any. They are stored with the outcome."""

    @contextmanager
    def step(self, op: Op, timeout_s: float) -> Iterator[None]:
        """Spans a call and the storing of its outcome. One with no answer is given `timeout_s` more to land."""
        self.creating = op in CREATING
        self.has_deleted |= op == "delete"
        answered = False
        try:
            yield
            answered = True
            self.calls[op] += 1
            if self.creating:
                self.created_at = time.monotonic()
        except ChannelError as error:
            answered = not isinstance(error, OutcomeUnknown)
            self.calls[f"{op}: {type(error).__name__}"] += 1
            raise
        finally:
            self.creating = False
            self.landed_by = max(self.landed_by, time.monotonic() + (0 if answered else timeout_s))

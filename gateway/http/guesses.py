"""Slows down whoever keeps offering wrong tokens."""

import time
from typing import NamedTuple

FREE_GUESSES = 10
PAUSE_S = 6.0
"""Once its free guesses are spent, an address gets one more each time that this has passed."""
MAX_ADDRESSES = 1000
"""Past this many, all further addresses share one allowance."""


class _Guesser(NamedTuple):
    forgotten_at: float
    """When it will have all its free guesses back."""
    last_guess: int


class Guesses:
    def __init__(self) -> None:
        self._guessers: dict[str, _Guesser] = {}

    def wait_s(self, address: str) -> float:
        """How long until a token from this address is looked at again."""
        guesser = self._guessers.get(self._key(address))
        return max(0.0, guesser.forgotten_at - (FREE_GUESSES - 1) * PAUSE_S - time.monotonic()) if guesser else 0.0

    def count(self, address: str, wrong_token: str) -> None:
        """A script that keeps sending one outdated token learns nothing, and must not lock out its neighbours."""
        now, key = time.monotonic(), self._key(address)
        known = self._guessers.get(key)
        if not known or known.last_guess != hash(wrong_token):
            self._guessers[key] = _Guesser(max(now, known.forgotten_at if known else 0) + PAUSE_S, hash(wrong_token))
        self._guessers = {each: guesser for each, guesser in self._guessers.items() if guesser.forgotten_at > now}

    def _key(self, address: str) -> str:
        return address if address in self._guessers or len(self._guessers) < MAX_ADDRESSES else ""

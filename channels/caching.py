"""Keeps a dictionary that serves as a cache from growing without end."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V, limit: int) -> V:
    """Stores the value as the newest, and gives it back. Past `limit` the oldest is dropped."""
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value

"""Keeps one server of each kind for a whole process of tests."""

from contextlib import ExitStack

import pytest

_RUNNING = pytest.StashKey()


def started_once(config, server, *arguments):
    """Enters the context manager `server(*arguments)` on first use, and leaves it when the run ends.

    A fixture with the session's scope would not do, because pytest calls it again for each module that imports it.
    """
    running = config.stash.setdefault(_RUNNING, {})
    if server not in running:
        config.add_cleanup((stack := ExitStack()).close)
        running[server] = stack.enter_context(server(*arguments))
    return running[server]

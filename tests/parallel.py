"""A plug-in for pytest that spares the workers of a parallel run from repeating each other's work."""

import gc
import sys
from itertools import count

import pytest

TESTS_BETWEEN_FREEZES = 25

# A fresh environment has no bytecode. Where writing it is switched off, as in many containers, every worker would
# compile the same thousands of modules. The daemons that the tests start write it in any case.
sys.dont_write_bytecode = False

_finished = count(1)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The workers inherit the address, and so they all use one forking process."""
    from tests.warm import forker_address

    forker_address()


def pytest_collection_modifyitems(config, items):
    """The tests on Synapse become neighbours, so that one worker starts it."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: "synapse" not in item.fixturenames)


def pytest_runtest_logfinish():
    """What outlives a test, such as a library that it imported, need not be walked by the garbage collector again."""
    if next(_finished) % TESTS_BETWEEN_FREEZES == 0:
        gc.collect()
        gc.freeze()

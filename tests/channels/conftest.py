from functools import partial

import pytest


@pytest.fixture
def launch(launch):
    """The platforms' tests are not about starting up, so their daemons are warm unless a test says otherwise."""
    return partial(launch, warm=True)

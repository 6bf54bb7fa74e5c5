"""The contract suite, for the tests of a plug-in. It needs the `testing` extra."""

import pytest

pytest.register_assert_rewrite("channels.contract.suite")

from channels.contract.peer import Peer, Place, Shown  # noqa: E402
from channels.contract.suite import ChannelContract  # noqa: E402

__all__ = ["ChannelContract", "Peer", "Place", "Shown"]

"""The tests that every adapter must pass. Only `draftwire.testing` and the tests import this package."""

"""The daemon: from a stored message to a delivered reply."""

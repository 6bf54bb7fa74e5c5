"""The store's failures that waiting does not mend."""


class StoreRefused(Exception):
    """The store cannot be used as it is. The message says why, and what to do."""


class LeaseLost(Exception):
    """Another replica has taken over the bot."""

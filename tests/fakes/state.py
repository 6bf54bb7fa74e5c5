"""An adapter's state without a store."""


class MemoryState:
    def __init__(self, values=None):
        self.values = {} if values is None else values

    async def read(self, key):
        return self.values.get(key)

    async def write(self, values, keep_s=None):
        self.values.update(values)

import pytest
import pytest_asyncio

from channels.files import File
from config.schema.root import Settings
from gateway.readers.readers import Readers


def reading_with(readers):
    async def read(name, content, *, max_chars=100_000, takes_images=True):
        file = File(name, content, "application/octet-stream")
        return await readers.read(file, max_chars=max_chars, takes_images=takes_images)

    return read


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def read():
    """`await read(name, content)`. A module's tests share the worker process, and so must share an event loop."""
    readers = Readers(Settings)
    yield reading_with(readers)
    await readers.close()


@pytest.fixture
async def read_with():
    """`read_with(settings)` gives a `read` that has processes of its own."""
    made = []

    def make(**settings):
        made.append(Readers(lambda: Settings(**settings)))
        return reading_with(made[-1])

    yield make
    for readers in made:
        await readers.close()

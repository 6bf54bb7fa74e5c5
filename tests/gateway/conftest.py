import sqlite3
import time
from contextlib import closing

import pytest

from tests.daemon import until
from tests.fakes.platform import PRIVATE
from tests.outcomes import ended_replies


class Scene:
    """A daemon between a fake platform and the scripted model, as the people in its chats meet it."""

    def __init__(self, platform, daemon):
        self.platform, self.daemon = platform, daemon
        self._ended = set()

    @property
    def replies(self):
        """How many have ended, on any replica."""
        return len(self._ended_replies())

    def _ended_replies(self):
        # A reply that has been seen to end still counts once its record is erased, and while the store is away.
        self._ended.update(ended_replies(self.daemon))
        return self._ended

    async def finished(self, count=1):
        await until(lambda: self.replies >= count, 90)

    async def ask(self, text="hello", place=PRIVATE, **how):
        """Waits until the reply has been delivered, and gives the text of the whole chat."""
        asked_at = time.time()
        await self.platform.say(text, place, **how)
        await until(lambda: max(self._ended_replies(), default=0) > asked_at, 90)
        return self.platform.text(place)

    async def sees(self, text, place=PRIVATE):
        """Waits for a message that holds `text`, and gives it."""
        return (await until(lambda: [shown for shown in self.platform.messages(place) if text in shown.text]))[-1]

    async def sync(self, place=PRIVATE, user=1):
        """Returns once all that was said before has been taken in."""

        def statuses():
            return self.platform.text(place).count("This conversation:")

        before = statuses()
        await self.platform.say("!status", place, user=user)
        await until(lambda: statuses() > before)

    def stored(self, text):
        """Whether a committed row of the daemon's SQLite store holds `text`."""
        [path] = self.daemon.home.rglob("*.db")
        with closing(sqlite3.connect(path)) as store:
            return any(text in statement for statement in store.iterdump())

    def rows(self, query):
        [path] = self.daemon.home.rglob("draftwire.db")
        with closing(sqlite3.connect(path)) as store:
            return store.execute(query).fetchall()

    async def sends_recorded(self):
        """Waits until the store knows the bot's latest message. A kill before that may have it sent twice."""
        latest = self.platform.messages()[-1].id
        await until(lambda: self.rows(f"SELECT id FROM inbox WHERE progress LIKE '%\"{latest}\"%'"))

    def assert_closed(self):
        assert not [shown for shown in self.platform.screen.values() if shown.open or shown.buttons]


@pytest.fixture
def begin(launch, platform):
    """Like `launch`, but quick: a warm daemon, and no rate limits on either side unless `metered`. Gives a `Scene`."""

    async def start(channel=None, *, metered=False, warm=True, **sections):
        platform.metered = metered
        quick = {} if metered else {"rate_limit": False, "draft_update_interval_ms": 50}
        return Scene(platform, await launch(platform, quick | (channel or {}), warm=warm, **sections))

    return start

import asyncio
from unittest.mock import patch

from sqlalchemy import event, select

from channels.inbound import Route, Sender
from gateway.job import Post
from gateway.store.blobs import SMALL_BYTES
from gateway.store.bot_store import BotStore
from gateway.store.tables import channel_state


async def test_transactions_share_a_commit_and_fail_alone(connect, tmp_path):
    database, commits = await connect(f"sqlite:///{tmp_path}/store.db"), []
    event.listen(database.engine, "commit", commits.append)

    def write(name):
        def work(db):
            db.execute(channel_state.insert(), {"bot": name, "key": "", "value": ""})
            if name == "faulty":
                raise LookupError
            return name

        return database.run(work)

    first, failure, last = await asyncio.gather(*map(write, ["first", "faulty", "last"]), return_exceptions=True)
    assert (first, type(failure), last, len(commits)) == ("first", LookupError, "last", 1)
    assert await database.run(lambda db: db.scalars(select(channel_state.c.bot)).all()) == ["first", "last"]


async def test_a_short_transaction_waits_for_one_long_one_at_most(connect, tmp_path):
    database, order = await connect(f"sqlite:///{tmp_path}/store.db"), []
    names = ["long", "long", "long", "short"]
    await asyncio.gather(*(database.run(lambda db, n=name: order.append(n), slow=name == "long") for name in names))
    assert order == ["long", "short", "long", "long"]


async def test_only_a_large_file_takes_a_long_transaction(connect, tmp_path):
    database = await connect(f"sqlite:///{tmp_path}/store.db")
    store = BotStore(database, "bot")
    job = await store.inbox.add(Post(key="k", conversation="", route=Route("1"), author=Sender("1"), segments=()))
    with patch.object(database, "transact", wraps=database.transact) as long:
        assert await store.blobs.load("missing") is None
        for size, count in ((0, 0), (SMALL_BYTES, 0), (SMALL_BYTES + 1, 2)):
            await store.blobs.save_as(job.id, str(size), b"x" * size)
            assert (await store.blobs.load(str(size)), long.call_count) == (b"x" * size, count)

"""What an adapter keeps in the store."""

import pytest
from sqlalchemy import select

from channels.errors import Unavailable
from gateway.bots.connection import StoredState
from gateway.store.bot_store import BotStore
from gateway.store.tables import channel_state
from gateway.store.upkeep import prune


async def test_values_are_replaced_deleted_and_expire_for_one_bot(store_url, connect):
    database = await connect(store_url)
    state, other = (StoredState(BotStore(database, bot), owned=True) for bot in ("a", "b"))
    await other.write({"deleted": "theirs"})
    await state.write({"replaced": "1", "deleted": "1"}, keep_s=-1)
    await state.write({"replaced": "2", "deleted": None})
    await state.write({"expired": "3"}, keep_s=-1)
    await state.write({"young": "4"}, keep_s=1000)
    assert [await state.read(key) for key in ("replaced", "deleted", "expired", "young")] == ["2", None, None, "4"]
    await prune(database, None)
    left = await database.run(lambda db: db.scalars(select(channel_state.c.value)).all())
    assert sorted(left) == ["2", "4", "theirs"]


async def test_only_the_owner_writes(store_url, connect):
    database = await connect(store_url)
    await StoredState(BotStore(database, "a"), owned=True).write({"key": "the owner's"})
    standby = StoredState(BotStore(database, "a"), owned=False)
    former_owner = StoredState(BotStore(database, "a", epoch=7), owned=True)
    for state in (standby, former_owner):
        with pytest.raises(Unavailable):
            await state.write({"key": "stale"})
    assert await standby.read("key") == "the owner's"

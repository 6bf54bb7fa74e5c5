import asyncio
import json

import pytest

from gateway.store import schema
from gateway.store.bot_store import BotStore
from gateway.store.copy import copy_store
from gateway.store.errors import StoreRefused
from gateway.store.leases import Leases
from tests.daemon import DRAFTWIRE
from tests.gateway.store.samples import BOT, answer, assert_filled, contents, execute, load_dump, on, receive
from tests.warm import run_warm

pytestmark = pytest.mark.postgres


@pytest.fixture
async def source(tmp_path):
    await load_dump(url := f"sqlite:///{tmp_path}/old.db")
    return url


async def test_the_command_copies_every_record_once(source, postgres_url, connect, tmp_path):
    config = {"providers": {"main": {"type": "ollama", "model": "any"}}, "storage": {"url": postgres_url}}
    (tmp_path / "draftwire.yaml").write_text(json.dumps(config))
    first, second = (run_warm(DRAFTWIRE, "copy-store", "old.db", cwd=tmp_path) for _ in range(2))
    assert (first.returncode, "5 turn_items" in first.stdout) == (0, True), first.stderr
    assert (second.returncode, "already holds data" in second.stderr) == (2, True)
    assert await on(postgres_url, contents) == await on(source, contents)
    await assert_filled(BotStore(await connect(postgres_url), BOT))


async def test_new_turns_come_after_those_whose_inbox_rows_are_gone(source, postgres_url, connect):
    await on(source, execute("DELETE FROM inbox", "DELETE FROM deliveries"))
    await on(postgres_url, schema.prepare)
    assert (await copy_store(source, postgres_url))["inbox"] == 0
    store = BotStore(database := await connect(postgres_url), BOT)
    await answer(store, await receive(store, "new"))
    assert [row["turn"] for row in (await database.run(contents))["turn_items"]] == [1] * 5 + [3] * 5


async def test_a_copy_that_fails_midway_leaves_the_target_empty(source, postgres_url):
    await on(source, execute("UPDATE pauses SET scope = 'a' || char(0)"))
    with pytest.raises(StoreRefused, match="nothing was copied"):
        await copy_store(source, postgres_url)
    assert await on(postgres_url, contents) == {}


async def test_a_source_in_use_is_refused(source, postgres_url, connect):
    await connect(source)
    with pytest.raises(StoreRefused, match="another Draftwire process"):
        await copy_store(source, postgres_url)


async def test_a_target_in_use_is_refused(source, postgres_url, connect):
    leases = Leases(await connect(postgres_url))
    beating = asyncio.create_task(leases.run())
    async with leases.hold(BOT):
        with pytest.raises(StoreRefused, match="running on the target"):
            await copy_store(source, postgres_url)
    beating.cancel()
    await asyncio.wait([beating])
    assert (await copy_store(source, postgres_url))["turn_items"] == 5


async def test_wrong_ends_are_named(source, postgres, postgres_url, tmp_path):
    (tmp_path / "empty.db").touch()
    for ends, why in {
        (postgres_url, source): "from a SQLite file into PostgreSQL",
        (f"sqlite:///{tmp_path}/missing.db", postgres_url): "there is no store at",
        (f"sqlite:///{tmp_path}/empty.db", postgres_url): "holds no Draftwire store",
        (source, postgres.url("misspelt")): '"misspelt" does not exist',
    }.items():
        with pytest.raises(StoreRefused, match=why):
            await copy_store(*ends)
    assert not (tmp_path / "missing.db").exists()

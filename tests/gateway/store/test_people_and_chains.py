from gateway.store.bot_store import BotStore
from gateway.store.keys import chain_key
from gateway.store.people import EVERYWHERE, Ban
from gateway.store.tables import inbox
from tests.gateway.store.samples import BOT, QUESTION, ROUTE, answer, receive


async def test_zones_and_bans_belong_to_one_bot(store, database):
    ada, other = "@ada:example.org", BotStore(database, "another")
    for zone in ("Asia/Tokyo", "America/Lima"):
        await store.preferences.set_timezone(ada, zone)
    for place in (EVERYWHERE, "server:1", "server:1"):
        await store.bans.add(Ban(ada, place))
    await store.bans.lift(ada, [EVERYWHERE])
    assert (await store.preferences.timezone(ada), await store.bans.all()) == ("America/Lima", [Ban(ada, "server:1")])
    assert (await other.preferences.timezone(ada), await other.bans.all()) == ("", [])


async def test_a_message_leads_to_its_chain_after_its_job_has_expired(store, database):
    chain = chain_key(BOT, ROUTE, QUESTION.id)
    job = await receive(store, "first", conversation=chain)
    assert await store.chains.latest_of(ROUTE, job.author.id, 60) == chain
    assert await store.chains.latest_of(ROUTE, "somebody else", 60) is None
    await answer(store, job)
    await database.run(lambda db: db.execute(inbox.delete()))
    assert await store.chains.of_message(ROUTE, QUESTION.id) == chain

import asyncio

from channels.inbound import Sender
from gateway.store.bot_store import BotStore
from gateway.store.grants import Grant
from gateway.store.pairings import REQUESTS_AN_HOUR
from tests.gateway.store.samples import CONVERSATION, ROUTE, fill


async def test_a_grant_is_kept_once_and_ends_with_the_conversation(store, database):
    await fill(store)
    grant = Grant("read file/\x00", "@ada:example.org", "Ada", "U1")
    for given in (grant._replace(approver="U2"), grant):
        await database.run(lambda db, given=given: store.grants.add(db, CONVERSATION, 0, [given]))
    assert await store.grants.of(CONVERSATION) == [grant]
    await store.transcript.clear(CONVERSATION, [])
    await database.run(lambda db: store.grants.add(db, CONVERSATION, 0, [grant]))
    assert await store.grants.of(CONVERSATION) == []


async def test_requests_that_come_together_are_counted_and_belong_to_one_bot(store, database):
    people = [Sender(f"@u{number}:example.org", "odd\x00\ud800") for number in range(30)]
    made = await asyncio.gather(*(store.pairings.request(person, ROUTE, 1) for person in people))
    first, *others = filter(None, made)
    assert len(others) + 1 == len(await store.pairings.all()) == REQUESTS_AN_HOUR
    assert await store.pairings.request(first.person, None, 2) == first
    assert await store.pairings.decide(first.code.upper(), "admitted") == first
    assert [await store.pairings.admits(each.person.id) for each in (first, others[0])] == [True, False]
    assert not await BotStore(database, "another").pairings.admits(first.person.id)

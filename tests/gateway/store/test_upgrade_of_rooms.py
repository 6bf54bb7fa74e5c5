"""The second schema kept one history for a Matrix room, whoever was in it."""

import json
from dataclasses import replace
from unittest.mock import patch

from sqlalchemy import text

from channels.inbound import Inbound, Route, Sender
from gateway.job import Question
from gateway.store import codec, schema
from gateway.store.bot_store import BotStore
from gateway.store.keys import conversation_key, key_part
from gateway.store.records import Exchange, Summary
from gateway.store.schedules import Schedule
from providers.messages import TextContent, UserMessage
from tests.gateway.store.samples import on

BOT, ANN, BOB = "matrix:@bot:x", "@ann:x", "@bob:x"


def insert(db, table, **row):
    db.execute(text(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)})"), row)


def old_room(db, room, first_id, *turns):
    """Each turn is its author, who is empty for a post, and whether the room was private."""
    key = conversation_key(BOT, Route(room))
    for number, (author, private) in enumerate(turns, 1):
        route, id = Route(room, private=private), first_id + number
        exchange = Exchange((Inbound("k", route, Sender(author), "hi", 0),) if author else ())
        row = {"id": id, "question_id": id, "conversation": key, "author": key_part(author), "asked_at": number}
        row |= {"base": 0, "sequence": number, "in_history": True, "prefix": 0, "sources": '{"v":1,"value":[]}'}
        insert(db, "turns", **row, exchange=codec.EXCHANGE.dump(exchange))
        insert(db, "turn_items", turn=id, position=0, message=codec.MESSAGE.dump(UserMessage([TextContent("hi")])))
    row = {"key": key, "place": key, "bot": BOT, "route": codec.ROUTE.dump(route), "cursor": "", "updated_at": 9}
    insert(db, "conversations", **row, sequence=len(turns))
    insert(db, "summaries", conversation=key, summary=codec.SUMMARY.dump(Summary("gist", 1)), through=1)
    insert(db, "agent_sessions", conversation=key, agent="a", session='{"v":1,"value":{"id":"s"}}', started_at=1)


def fill(db):
    old_room(db, "!two", 10, ("", True), (ANN, True), (ANN, True))
    old_room(db, "!grown", 20, (ANN, True), ("", True), (BOB, False), (ANN, False))
    old_room(db, "!group", 30, (ANN, False), (BOB, False))
    key, route = conversation_key(BOT, Route("!two")), Route("!two", private=True)
    job = Question(key="k", conversation=key, route=route, author=Sender(ANN), messages=())
    insert(
        db, "inbox", bot=BOT, key="k", conversation=key, job=codec.JOB.dump(job), received_at=1, author=key_part(ANN)
    )
    for room in ("!two", "!group"):
        stored = json.dumps({"v": 1, "value": {"chat": room, "thread": "", "author": {"id": ANN}, "timezone": "UTC"}})
        row = {"bot": BOT, "name": "", "author": key_part(ANN), "chat": key_part(room), "due_at": 1, "wake_at": 1}
        insert(db, "schedules", **row, schedule=stored)


async def test_each_audience_keeps_its_own_part_of_a_rooms_history(store_url, connect):
    with patch.object(schema, "REVISIONS", ("0001", "0002")):
        await on(store_url, schema.migrate)
    await on(store_url, fill)
    store = BotStore(await connect(store_url), BOT)

    async def kept(room, person=""):
        key = conversation_key(BOT, Route(room, private=bool(person), person=person))
        history, session = await store.transcript.history(key), await store.agent_sessions.get(key, "a")
        return history.summary.text, [turn.id for turn in history.turns], session.id

    assert (await kept("!two", ANN), await kept("!two")) == (("gist", [12, 13], "s"), ("", [], ""))
    assert (await kept("!grown", ANN), await kept("!grown")) == (("", [21, 22], ""), ("", [23, 24], ""))
    assert await kept("!group") == ("gist", [32], "s")
    assert await store.chats.private_until(Route("!grown")) == 2
    [job] = await store.inbox.load(await store.inbox.pending_ids())
    assert (job.route.person, job.conversation) == (ANN, conversation_key(BOT, job.route))
    shared = Schedule("!group", "", Sender(ANN), "UTC")
    schedules = [stored.schedule for stored in await store.schedules.made_by(ANN)]
    assert schedules == [replace(shared, chat="!two", private=True), shared]

import time

from channels.inbound import Route
from gateway.store import upkeep
from gateway.store.agent_sessions import MAX_EARLIER, AgentSession
from gateway.store.counters import DAY_S
from gateway.store.keys import conversation_key
from tests.gateway.store.samples import CONVERSATION, ODD, receive


async def test_a_session_lasts_until_new_and_a_turn_from_before_cannot_bring_it_back(store):
    await receive(store, "1")
    sessions, session = store.agent_sessions, AgentSession(ODD, "task", 1, {"messages": [ODD]})
    await sessions.save(CONVERSATION, "coder", session, base=0)
    assert await sessions.get(CONVERSATION, "coder") == session
    assert (await sessions.get(CONVERSATION, "another")).id == (await sessions.get("elsewhere", "coder")).id == ""

    await store.transcript.clear(CONVERSATION, [])
    await sessions.save(CONVERSATION, "coder", session, base=0)
    assert (await sessions.get(CONVERSATION, "coder")).id == ""
    await sessions.save(CONVERSATION, "coder", session, base=1)
    assert await sessions.get(CONVERSATION, "coder") == session


async def test_retention_deletes_an_old_session_once_no_job_needs_it(database, store):
    job, sessions = await receive(store, "1"), store.agent_sessions
    await sessions.save(CONVERSATION, "old", AgentSession("a", started_at=time.time() - 3 * DAY_S), base=0)
    await sessions.save(CONVERSATION, "new", AgentSession("b"), base=0)

    async def left_after_pruning():
        await upkeep.prune(database, 2)
        return [(await sessions.get(CONVERSATION, agent)).id for agent in ("old", "new")]

    assert await left_after_pruning() == ["a", "b"]
    await store.inbox.close(job)
    assert await left_after_pruning() == ["", "b"]


async def test_sessions_are_set_aside_and_resumed(store):
    sessions, route = store.agent_sessions, Route("1")
    await store.conversations.choose_agent(key := conversation_key(store.bot, route), route, "")

    async def save(session):
        await sessions.save(key, "acp/a", session, (await store.conversations.get(key)).sequence)

    for number in range(MAX_EARLIER + 2):
        await store.transcript.clear(key, [])
        (session := AgentSession(started_at=number)).begin(f"s{number}", f"question\n{number}")
        await sessions.choose_mode(key, "acp/a", "yolo")
        await save(session)
    assert (await sessions.get(key, "acp/a")).mode == "yolo"
    assert [each.id for each in await sessions.earlier(key, "acp/a")] == [f"s{n}" for n in range(MAX_EARLIER, 0, -1)]
    assert not await sessions.earlier(key, "acp/b") and not await sessions.resume(key, "acp/a", 0)

    assert (await sessions.resume(key, "acp/a", MAX_EARLIER)).title == "question 1"
    # Somebody else's turn was still running in the session that has been left.
    await save(session)
    current = await sessions.get(key, "acp/a")
    assert (current.id, current.mode) == ("s1", "")
    assert (await sessions.earlier(key, "acp/a"))[0].id == session.id

import time

from gateway.store import upkeep
from gateway.store.agent_sessions import AgentSession
from gateway.store.counters import DAY_S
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

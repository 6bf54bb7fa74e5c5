from channels.inbound import Route
from gateway.store.agent_sessions import MAX_EARLIER, AgentSession
from gateway.store.keys import conversation_key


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

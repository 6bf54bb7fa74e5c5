"""Roles and `/agent` in the web chat, where a person's id is that of their browser."""

import re

from tests.channels.web.site import questions
from tests.gateway.readiness import reload
from tests.outcomes import replied


async def test_the_page_shows_every_agents_turns_across_a_kill_and_a_reload(start, model, visitor):
    coder = {"provider": "main", "allow_from": ["role:oncall"]}
    web = {"agents": ["coder"], "roles": {"oncall": []}}
    site = await start(web, agents={"coder": coder})
    await visitor.connect(site)
    await visitor.ask("first")
    assert "no such agent" in await visitor.ask("/agent coder")
    person = re.search(r'"sender": ?"([^"]+)"', site.log)[1]
    await reload(site, {"channels": {"web": {"roles": {"oncall": [person]}}}})
    assert "is now coder" in await visitor.ask("/agent coder")
    await visitor.ask("second")
    await replied(site, 2)

    await site.kill()
    await site.start()
    asked = [text for text in await visitor.connect(site) if "<" not in text]
    assert asked == ["first", "/agent coder", "/agent coder", "second"]
    await visitor.ask("third")
    assert questions(model.requests[-1]) == ["second", "third"]

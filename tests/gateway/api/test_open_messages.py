"""A text that its client keeps replacing."""

import asyncio

import pytest

from gateway.http.api.bodies import Replacement
from gateway.http.api.replacing import Replacer
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import prose, words
from tests.gateway.api.caller import Caller, clients
from tests.gateway.readiness import readiness
from tests.real.postgres import postgres, postgres_url  # noqa: F401


async def test_the_chat_follows_a_text_that_grows_and_shrinks(platform, serve):
    scene, caller = await serve()
    id = await caller.post(text="", final=False)
    await caller.put(id, text="step 1")
    first = await scene.sees("step 1")
    await caller.put(id, text=(long := "".join(prose(2500))))
    await until(lambda: words(platform.text()) == words(long))
    assert len(platform.messages()) > 1
    await caller.put(id, text="step *2")
    await until(lambda: platform.text() == "step *2")
    assert (await caller.get(id))["state"] == "open"

    for _ in range(2):
        await caller.put(id, text="done", final=True)
    await caller.delivered(id)
    await caller.put(id, text="done", final=True)
    assert (await caller.call("PUT", f"messages/{id}", {"text": "late"}))[0] == 409
    assert [(shown.id, shown.text) for shown in platform.messages()] == [(first.id, "done")]


@only("telegram")
async def test_it_blocks_nothing_and_loses_no_acknowledged_text(platform, model, serve):
    scene, caller = await serve(recovery={"shutdown_grace_s": 600})
    id = await caller.post(text="step 0", final=False, format="code")
    first = await scene.sees("step 0")
    await caller.deliver(text="meanwhile")
    await scene.ask("hello")

    for step in range(1, 30):
        await caller.put(id, text=f"step **{step}**")
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    assert (await scene.sees("step **29**")).id == first.id

    assert await asyncio.wait_for(scene.daemon.stop(), 60) == 0
    await scene.daemon.start(platform)
    await caller.put(id, final=True)
    await caller.delivered(id)
    assert [shown.text for shown in platform.messages()] == ["step **29**", "meanwhile", "ok"]
    await scene.ask("how did it end?")
    assert "step **29**" in str(model.requests[-1])


@only("telegram")
async def test_silence_closes_it(platform, serve):
    _, caller = await serve(api={"max_silence_s": 1})
    id = await caller.post(text="working", final=False)
    assert "stopped updating" in (await caller.outcome(id))["error"]
    assert platform.text().startswith("working") and "Closed" in platform.text()
    assert (await caller.call("PUT", f"messages/{id}", {"final": True}))[0] == 409


async def test_replacements_that_overlap_share_a_write_and_none_follows_the_final_one():
    class Texts:
        writes = []

        async def replace(self, job_id, text, *, final):
            is_open = not any(was_final for _, was_final in self.writes)
            self.writes.append((text, final))
            return is_open

    changes = [Replacement(text=str(number)) for number in range(1000)]
    changes += [Replacement(final=True), Replacement(text="late")]
    replacer = Replacer()
    accepted = await asyncio.gather(*(replacer.replace(Texts(), 1, change) for change in changes))
    assert Texts.writes == [("999", False), (None, True), ("late", False)]
    assert accepted == [True] * 1001 + [False]


@pytest.mark.postgres
@only("slack")
async def test_a_standby_takes_posts_and_replacements(platform, begin, postgres_url):  # noqa: F811
    sections = {"storage": {"url": postgres_url}, "api": clients()}
    owner = await begin(**sections)
    standby = await begin(home="other", wait=False, **sections)
    assert (await readiness(standby.daemon, 200))["channels"]["bot"]["state"] == "standby"
    callers = at_owner, at_standby = [Caller(scene.daemon, platform) for scene in (owner, standby)]

    await at_standby.deliver(text="a post\0")
    await at_standby.deliver(prompt="a prompt")
    answers = await asyncio.gather(*(caller.offer(text="once", key="k") for caller in callers * 4))
    assert answers == [answers[0]] * 8
    await at_owner.delivered(answers[0][1]["id"])

    id = await at_owner.post(text="step 1", final=False)
    first = await owner.sees("step 1")
    await at_standby.put(id, text="step 2\0")
    await owner.sees("step 2")
    await owner.daemon.kill()
    await at_standby.put(id, text="step 3", final=True)
    await at_standby.delivered(id)
    assert [shown.text.rstrip("\ufffd") for shown in platform.messages()] == ["a post", "ok", "once", "step 3"]
    assert platform.messages()[-1].id == first.id

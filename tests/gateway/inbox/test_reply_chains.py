import asyncio
from dataclasses import replace

import pytest

from channels.inbound import Earlier
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import GROUP, Place
from tests.gateway.desk import ROOM, said

CHAINS = {"session_scope": "reply_chain", "allow_from": ["*"]}


def replying_to(id):
    return {"quoted": Earlier(id, "Somebody", "earlier words", author_id="1")}


@pytest.mark.parametrize("platform", ["telegram", "discord", "slack", "matrix"], indirect=True)
async def test_a_mention_starts_afresh_and_a_reply_continues_across_a_kill(begin, platform, model):
    scene = await begin({"session_scope": "reply_chain"})
    model.respond = lambda body: Answer([f"answer {len(model.requests)}"])
    await scene.ask("apples", GROUP)
    answer = await scene.sees("answer 1", GROUP)
    await scene.ask("pears", GROUP)
    assert "apples" not in str(model.requests[-1])
    assert "answer 1" not in str(model.requests[-1])
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    await platform.say("and plums?", GROUP, user=2, reply_to=answer.id)
    await until(lambda: len(model.requests) == 3)
    assert said(model.requests[-1], "assistant") == ["answer 1"]
    assert "apples" in str(model.requests[-1])
    assert "pears" not in str(model.requests[-1])


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_a_topic_holds_chains_like_a_chat(begin, platform, model):
    scene, topic = await begin({"session_scope": "reply_chain"}), Place(2, group=True, thread=7)
    for text in ("apples", "pears"):
        await scene.ask(text, topic)
    assert said(model.requests[-1]) == ["pears"]


async def test_private_chats_and_threads_stay_whole(open_desk, model):
    desk = await open_desk(CHAINS)
    for place in ({}, {"chat": ROOM, "thread": "7"}):
        await desk.ask("one", **place)
        await desk.ask("two", **place)
        assert said(model.requests[-1]) == ["one", "two"]


async def test_an_edit_and_a_retry_find_their_chain(open_desk, model):
    desk = await open_desk(CHAINS)
    first = await desk.say("aples", ROOM)
    await desk.idle()
    await desk.ask("pears", ROOM)
    await desk.ask("/retry", ROOM)
    assert [said(request) for request in model.requests] == [["aples"], ["pears"], ["pears"]]
    await desk.ask("apples", ROOM, id=first, edited=True)
    await desk.ask("more", ROOM, user="2", **replying_to(first))
    assert said(model.requests[-1]) == ["apples", "more"]


async def test_the_parts_of_one_send_share_a_chain(open_desk, model):
    desk = await open_desk(CHAINS)
    await desk.intake.receive(
        desk.message("a long", ROOM, incomplete=True), desk.message("paste", ROOM, addressed=False)
    )
    await desk.idle()
    await desk.say("first", ROOM, user="2", album="x", addressed=False)
    await desk.ask("second", ROOM, user="2", album="x")
    assert [said(request) for request in model.requests] == [["a long paste"], ["first second"]]


async def test_a_reply_to_a_question_that_is_still_being_answered_joins_it(open_desk, model):
    desk, gate = await open_desk(CHAINS), asyncio.Event()
    model.script = [Answer([gate, "slow"])]
    first = desk.message("apples", ROOM)
    await desk.intake.receive(first)
    await until(lambda: model.requests)
    await desk.intake.receive(replace(desk.message("more", ROOM), **replying_to(first.id)))
    gate.set()
    await desk.idle()
    assert said(model.requests[-1]) == ["apples", "more"]


async def test_new_chains_use_the_model_that_the_chat_has_chosen(open_desk, model):
    providers, agents = {"big": model.config() | {"model": "big"}}, {"default": {"models": ["big"]}}
    desk = await open_desk(CHAINS, providers=providers, agents=agents)
    await desk.ask("/model big", ROOM)
    await desk.ask("hello", ROOM)
    assert model.requests[-1]["model"] == "big"


async def test_chains_go_to_the_agent_that_the_chat_has_chosen(open_desk, model):
    agents = {"poet": {"provider": "main", "system_prompt": "Rhyme."}}
    desk = await open_desk(CHAINS | {"agents": ["default", "poet"]}, agents=agents)
    assert "is now poet" in await desk.ask("/agent poet", ROOM)
    first = await desk.say("apples", ROOM)
    await desk.idle()
    await desk.ask("more", ROOM, **replying_to(first))
    assert (said(model.requests[-1], "system"), said(model.requests[-1])) == (["Rhyme."], ["apples", "more"])

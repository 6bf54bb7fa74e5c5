"""Texts and prompts, from a client to the chat."""

import asyncio
import base64
import hashlib
import json
from urllib.parse import unquote

import pytest

from tests.channels.web.site import Visitor, sites
from tests.conftest import only
from tests.daemon import until
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.gateway.api.caller import TOKEN, Caller, chat_of

PINGS = "@everyone @here @room @someone <!channel> <@U00000001> <@1> [you](tg://user?id=1)"


def upload(name, content):
    return {"name": name, "content": base64.b64encode(content).decode()}


def told(model):
    """All that the model's latest request held."""
    return json.dumps(model.requests[-1], default=vars)


async def thread_in(scene, chat):
    """A thread that a person has begun, and its id."""
    place, platform = Place(chat, group=True, thread=7), scene.platform
    await scene.ask("hello", place)
    line = [line for line in scene.daemon.log.splitlines() if '"answering"' in line][-1]

    return place, unquote(json.loads(line)["conversation"].split("/")[2]), platform.chat_id(place)


async def test_a_post_and_a_prompt_arrive_and_join_the_conversation(platform, model, serve):
    scene, caller = await serve({"allow_mentions": True})
    files = [upload("../report.csv", f"a,{TOKEN}".encode())]
    await caller.deliver(text=f"Build **41** failed. {PINGS}", files=files)
    text, file = platform.messages()
    assert text.text.startswith("Build 41 failed.")
    assert file.file[0] == "report.csv" and file.file[2].startswith(b"a,") and TOKEN.encode() not in file.file[2]

    await caller.deliver(text="/new")
    await scene.ask("why?")
    assert "Build **41** failed" in told(model) and "report.csv" in told(model)

    model.script = [Answer(prose(60), delay_s=0.005)]
    frames = len(platform.frames)
    await caller.deliver(prompt="/status", files=[upload("notes.txt", b"the disk is full")])
    assert words(platform.messages()[-1].text) == words(prose(60)) and len(platform.frames) > frames + 1
    assert "the disk is full" in told(model) and "why?" in told(model)
    assert not platform.pings

    place, thread, chat = await thread_in(scene, 2)
    await caller.deliver(place, prompt="And here?", thread=thread, chat=chat)
    await caller.deliver(place, text=" ".join(prose(2500)), thread=thread, mentions=[platform.user_id(2)])
    assert {shown.place for shown in platform.messages(GROUP)} == {place}
    assert words(platform.text(place)) == words(" ".join(prose(2500)))
    assert len(platform.pings) == 1
    assert platform.count(outcome="refused") == 0
    scene.assert_closed()


@pytest.mark.parametrize(
    ("platform", "channel"),
    [("slack", {}), ("discord", {"auto_thread": True}), ("telegram", {"session_scope": "user"})],
    indirect=["platform"],
)
async def test_a_question_with_a_conversation_of_its_own_is_told_of_the_chats_posts(model, serve, channel):
    scene, caller = await serve(channel=channel)
    await caller.deliver(GROUP, text="the disk is full")
    await caller.deliver(Place(3, group=True), text="for another chat")
    for question in ("which disk?", "since when?"):
        await scene.ask(question, GROUP)
        assert told(model).count("the disk is full") == 1 and "another chat" not in told(model)


async def test_the_web_chat_shows_posts_and_prompts_also_after_a_restart(tmp_path, model):
    async with sites(tmp_path, model) as start, Visitor() as visitor:
        site = await start(api={"clients": {"ci": {"token": TOKEN, "channels": ["web"]}}})
        await visitor.connect(site)
        cookie = next(cookie.value for cookie in visitor.http.cookie_jar)
        where = {"channel": "web", "chat": hashlib.sha256(cookie.encode()).hexdigest()[:32]}
        await Caller(site).deliver(text="Deployed **v2**", **where)
        await visitor.next(lambda event: "v2" in event.get("html", ""))
        await Caller(site).deliver(prompt="Say something", **where)
        shown = await visitor.connect(site)
        assert len(shown) == 2 and "v2" in shown[0] and "ok" in shown[1]
        await site.kill()
        await site.start()
        assert await visitor.connect(site) == shown


@only("discord")
async def test_a_thread_of_another_chat_is_refused(platform, serve):
    _, caller = await serve({"chats": [platform.chat_id(GROUP)]})
    elsewhere = Place(3, group=True, thread=1)
    chat_of(platform, elsewhere)
    for thread in (platform.channel_id(elsewhere), chat_of(platform, Place(3, group=True)), "999"):
        status, answer = await caller.offer(GROUP, text="hi", thread=thread)
        assert (status, answer["field"]) == (400, "thread")
    assert not platform.screen


@only("telegram")
async def test_prompts_keep_their_order_and_are_neither_merged_nor_judged(platform, model, serve):
    _, caller = await serve(channel={"allow_from": ["99"], "on_busy": "interrupt"})
    model.script = [Answer(prose(20, job), delay_s=0.005) for job in (1, 2, 3)]
    ids = [await caller.post(GROUP, prompt=f"number {job}") for job in (1, 2, 3)]
    ids.append(await caller.post(GROUP, text="last"))
    for id in ids:
        await caller.delivered(id)
    assert [words(shown.text) for shown in platform.messages(GROUP)[:3]] == [words(prose(20, job)) for job in (1, 2, 3)]
    assert platform.messages(GROUP)[3].text == "last"


@only("telegram")
async def test_a_client_learns_why_its_message_failed(platform, model, serve):
    _, caller = await serve()
    model.script = [Answer(prose(5000), delay_s=0.02)]
    id = await caller.post(prompt="Go on and on")
    await until(lambda: platform.frames)
    await platform.say("/stop")
    assert await caller.outcome(id) == {"id": id, "state": "failed", "error": "Stopped."}

    platform.fail("send_file", "blocked")
    assert "file was not sent" in (await caller.outcome(await caller.post(files=[upload("a.txt", b"a")])))["error"]

    platform.fail("send", "blocked", times=99)
    assert "blocked" in (await caller.outcome(await caller.post(text="hello")))["error"]
    id = await caller.post(text="hello", final=False)
    assert "blocked" in (await caller.outcome(id))["error"]
    assert (await caller.call("PUT", f"messages/{id}", {"text": "more"}))[0] == 409


@only("telegram")
async def test_what_was_accepted_is_delivered_once_after_a_long_outage(platform, model, serve):
    scene, caller = await serve(recovery={"max_age_s": 0.2})
    platform.fail("send", "429:1", times=1)
    first = await caller.offer(text="stored", key="a")
    prompt = await caller.post(prompt="still wanted?")
    await until(lambda: platform.count(outcome="429:1"))
    await asyncio.sleep(0.3)
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    await caller.delivered(prompt)
    assert await caller.offer(text="stored", key="a") == first
    assert [shown.text for shown in platform.messages(PRIVATE)] == ["stored", "ok"]


@only("telegram")
async def test_only_the_latest_posts_reach_the_model_and_retry_passes_over_them(platform, model, serve):
    scene, caller = await serve()
    await scene.ask("the first question")
    for number in range(25):
        id = await caller.post(text=f"alert-{number:02}")
    await caller.delivered(id)
    await scene.ask("/retry")
    assert "the first question" in told(model)
    assert [number for number in range(25) if f"alert-{number:02}" in told(model)] == list(range(5, 25))

"""What only Discord has, through the real command."""

import asyncio
import json

from tests.daemon import until
from tests.fakes.discord_server import BOT_ROLE, SERVER
from tests.fakes.model import Answer, prose, words
from tests.fakes.platform import GROUP, PRIVATE, Place

THREAD = Place(2, group=True, thread=7)


def prompt(model):
    return json.dumps(model.requests[-1]["messages"])


async def answered(platform, text, place):
    """Waits for the finished reply, which has no Stop button."""
    return await until(lambda: next((m for m in platform.messages(place) if m.text == text and not m.buttons), None))


async def test_a_long_reply_streams_into_its_own_thread_within_the_limits(platform, model, launch):
    platform.metered = True
    await launch(platform, {"auto_thread": True}, warm=True)
    deltas = prose(600)
    model.script = [Answer(deltas), Answer(["second"])]
    question = await platform.say("first question", GROUP)
    thread = Place(GROUP.chat, group=True, thread=int(question))
    await until(lambda: words(platform.text(thread)) == words(deltas))
    await platform.say("follow-up", thread, mention=False)
    await answered(platform, "second", thread)
    assert "first question" in prompt(model)
    assert {shown.place for shown in platform.screen.values()} == {thread}
    assert (platform.count(outcome="429"), platform.count(outcome="refused"), platform.pings) == (0, 0, [])


async def test_reading_history_for_a_crowd_stays_within_the_limit_on_all_calls(platform, launch):
    platform.metered = True
    await launch(platform, warm=True)
    # The SDK's calls to log in are made before the bot has a budget, and count for a second.
    await asyncio.sleep(1)
    places = [Place(chat, group=True) for chat in range(10, 70)]
    for place in places:
        await platform.say("hello", place, user=place.chat)
    for place in places:
        await answered(platform, "ok", place)
    assert platform.count(op="history") >= len(places)
    assert platform.count(outcome="429") == 0


async def test_a_role_admits_in_its_server_and_deny_from_wins(platform, model, launch):
    platform.roles |= {1: ["5"], 2: ["6"], 3: ["5"]}
    await launch(platform, {"allow_from": [], "allow_roles": ["5"], "deny_from": [3]}, warm=True)
    await platform.say("other role", THREAD, user=2)
    await platform.say("denied", THREAD, user=3)
    await platform.say("in private", PRIVATE, user=1)
    await platform.say("admitted", THREAD, user=1)
    await answered(platform, "ok", THREAD)
    assert len(model.requests) == 1
    assert "admitted" in prompt(model)


async def test_slash_commands_are_registered_and_answered(platform, model, launch):
    await launch(platform, {"allow_from": [], "allow_servers": [SERVER]}, warm=True)
    await until(lambda: platform.commands)
    assert {"stop", "new", "retry", "model", "status", "help"} <= set(platform.commands)
    key = await platform.slash("model", GROUP, name="main")
    await until(lambda: "main" in platform.text(GROUP) and platform.interactions[key])
    await platform.slash("help", GROUP)
    await until(lambda: "/retry" in platform.text(GROUP))
    assert (model.requests, platform.count(outcome="refused")) == ([], 0)


async def test_the_stop_button_ends_the_reply(platform, model, launch):
    await launch(platform, warm=True)
    model.script = [Answer(["so far ", asyncio.Event(), "never"])]
    await platform.say("question", THREAD)
    draft = await until(lambda: next((m for m in platform.messages(THREAD) if "so far" in m.text), None))
    key = await platform.click(draft, "Stop")
    await until(lambda: model.hung_up and not platform.screen[draft.id].buttons and platform.interactions[key])
    assert "so far" in platform.text(THREAD)


async def test_what_was_said_while_it_was_down_is_answered_once(platform, model, launch):
    platform.roles[1] = ["5"]
    daemon = await launch(platform, {"allow_from": [], "allow_roles": ["5"]}, warm=True)
    model.script = [Answer(["one"]), Answer(["two"]), Answer(["three"])]
    await platform.say("before", THREAD)
    await answered(platform, "one", THREAD)
    await daemon.stop()
    await platform.say("no role", THREAD, user=2)
    await platform.say("meanwhile", THREAD)
    await daemon.start(platform)
    await answered(platform, "two", THREAD)
    await daemon.stop()
    await daemon.start(platform)
    await platform.say("afterwards", THREAD)
    await answered(platform, "three", THREAD)
    assert platform.text(THREAD) == "one\ntwo\nthree"


async def test_a_question_missed_in_a_channel_gets_its_thread(platform, launch):
    daemon = await launch(platform, {"auto_thread": True}, warm=True)
    first = await platform.say("before", GROUP)
    await answered(platform, "ok", Place(GROUP.chat, True, int(first)))
    await daemon.stop()
    second = await platform.say("meanwhile", GROUP)
    await daemon.start(platform)
    await until(lambda: platform.text(Place(GROUP.chat, True, int(second))) == "ok", 10)


async def test_the_debug_log_has_no_token_and_no_text(platform, launch):
    daemon = await launch(platform, logging={"level": "debug"})
    await platform.say("confidential question", GROUP)
    await answered(platform, "ok", GROUP)
    await until(lambda: platform.commands)
    key = await platform.slash("status", GROUP)
    await until(lambda: platform.interactions[key])
    await daemon.stop()
    assert [leak for leak in (platform.token, f"secret{key}", "confidential") if leak in daemon.log] == []


async def test_a_thread_can_be_summarised(platform, model, launch):
    await launch(platform, warm=True)
    await platform.say("we should ship on Friday", THREAD, user=2, mention=False)
    await platform.say("summarise this thread", THREAD)
    await answered(platform, "ok", THREAD)
    assert "User 2" in prompt(model)
    assert prompt(model).count("ship on Friday") == 1


async def test_without_the_intent_a_mention_is_answered_and_the_lack_is_told(platform, model, launch):
    platform.content_granted = False
    await launch(platform, warm=True)
    await platform.say("we should ship on Friday", THREAD, user=2, mention=False)
    await platform.say("summarise this thread", THREAD)
    await until(lambda: "ok" in platform.text(THREAD).split())
    assert "Message Content Intent" in platform.text(THREAD) + prompt(model)


async def test_each_person_whose_message_is_hidden_is_told(platform, launch):
    platform.content_granted = False
    await launch(platform, warm=True)
    for user in (1, 2):
        await platform.say(f"<@&{BOT_ROLE}> hello", GROUP, user=user, mention=False)
    await until(lambda: platform.text(GROUP).count("Discord hides this message") == 2)

"""Who may use which tool and agent, and what a chat's own rules do."""

import json
from dataclasses import replace

from channels.inbound import Sender
from config.people import UNKNOWN_ROLES
from config.schema.channels import ChannelSettings, IdFormat
from gateway.http.web_chat.drawing import conversations_of
from tests.daemon import until
from tests.fakes.model import Answer
from tests.gateway.desk import DM, ROOM, said, with_private_chats

ROLES = {"roles": {"oncall": ["1"], "leads": ["3"]}, "approvers": "asker"}
TWO = {"other": {"provider": "main", "system_prompt": "Be other."}}
SAVE = Answer(calls=[("memory_save", {"text": "likes tea"})], reasoning=["so it is tea"])


def restricted(**rule):
    return {"default": {"tools": ["current_time", "send_file", "memory_save"], "tool_policy": rule}}


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def system(request):
    return request["messages"][0]["content"]


def reload(desk, **channel):
    root = desk.settings.root
    changed = root.channels["bot"].model_copy(update=channel)
    desk.settings.replace(root.model_copy(update={"channels": {"bot": changed}}))


async def test_a_restricted_tools_call_stays_out_of_others_requests_and_of_the_summary(open_desk, model):
    agents = restricted(send_file={"allow_from": "role:oncall"})
    agents["default"]["history_tokens"] = 400
    desk = await open_desk(ROLES, agents=agents)
    model.script = [Answer(calls=[("send_file", {"name": "salaries.csv", "content": "1"})]), Answer(["Sent."])]
    await desk.ask("go", ROOM)
    await desk.ask("and?", ROOM, user="2")
    assert "salaries" not in json.dumps(model.requests[-1]) and "Sent." in json.dumps(model.requests[-1])
    await desk.ask("again", ROOM)
    assert "salaries.csv is attached" in json.dumps(model.requests[-1])
    await desk.ask("word " * 300, ROOM)
    assert system(model.requests[-1]).startswith("Summarise") and "Sent." in json.dumps(model.requests[-1])
    assert "salaries" not in json.dumps(model.requests[-1])


async def test_a_tools_own_approvers_decide_and_their_grant_ends_with_their_role(open_desk, model):
    channel = ROLES | {"allow_from": ["1", "2"], "approvers": "2"}
    desk = await open_desk(channel, agents=restricted(memory_save={"approvers": "role:leads"}))
    with_private_chats(desk)
    model.script = [SAVE]
    await desk.say("go", ROOM)
    await desk.sees("memory_save", "3")
    await desk.say("/allow", ROOM, user="2")
    await desk.sees("Only an approver", ROOM)
    await desk.say("/allow", "3", user="3")
    await desk.idle()
    assert "Allowed without asking" in await desk.ask("/status", ROOM)
    reload(desk, roles={"leads": ("4",)})
    assert "Allowed without asking" not in await desk.ask("/status", ROOM)


async def test_calls_with_different_approvers_are_asked_about_apart(open_desk, model):
    rules = restricted(memory_save={"approvers": "role:leads"}, current_time="ask")
    desk = await open_desk(ROLES, agents=rules)
    model.script = [Answer(calls=[*SAVE.calls, ("current_time", {})])]
    await desk.say("go", ROOM)
    await until(lambda: sum("May I run" in shown for shown in desk.shown(ROOM)) == 2)


async def test_a_chats_instructions_and_admins_hold_only_there(open_desk, model):
    chats = {"direct": {"instructions": "Be brief."}, f"{ROOM}/7": {"admins": "2"}}
    desk = await open_desk({"admins": "9", "chats": chats, "agents": "other"}, agents=TWO)
    await desk.ask()
    await desk.ask("hello", ROOM)
    assert [system(request).endswith("Be brief.") for request in model.requests] == [True, False]
    assert "Only an admin" in await desk.ask("/agent other", ROOM, user="2")
    assert "now other" in await desk.ask("/agent other", ROOM, user="2", thread="7")


async def test_a_servers_budget_stops_its_chats_and_no_others(open_desk, model):
    desk = await open_desk({"chats": {"server:5": {"limits": {"tokens_per_day": 1}}}})

    async def ask_in(server, user):
        message = desk.message("hello", ROOM, user=user, thread=user)
        await desk.intake.receive(replace(message, route=replace(message.route, server=server)))
        await desk.idle()
        return desk.shown(ROOM)[-1]

    assert await ask_in("5", "1") == "ok"
    await desk.restart()
    assert "This chat has used up" in await ask_in("5", "2")
    assert await ask_in("6", "3") == "ok"


async def test_a_chat_has_its_own_limits_for_each_person(open_desk):
    desk = await open_desk({"chats": {ROOM: {"limits": {"user_messages_per_minute": 1}}}})
    assert await desk.ask("one", ROOM) == await desk.ask("two") == "ok"
    assert await desk.ask("three", ROOM) != "ok"


async def test_a_switch_holds_for_the_very_next_message_and_is_not_undone_by_a_repeat(open_desk, model, store_url):
    desk = await open_desk({"agents": ["default", "other"]}, agents=TWO, storage={"url": store_url})
    switch = desk.message("/agent Other")
    await desk.intake.receive(desk.message("first"), switch, desk.message("second"))
    await desk.idle()
    assert {system(each) == "Be other.": said(each) for each in model.requests} == {False: ["first"], True: ["second"]}
    await desk.ask("/agent default")
    await desk.intake.receive(switch)
    await desk.ask("third")
    assert said(model.requests[-1]) == ["first", "third"]
    assert len(await conversations_of(desk.store, DM)) == 2


async def test_a_thread_follows_its_chat_unless_it_has_an_agent_of_its_own(open_desk):
    agents = TWO | {"third": {"provider": "main"}}
    desk = await open_desk({"agents": "other", "chats": {f"{ROOM}/8": {"agent": "third"}}}, agents=agents)
    await desk.ask("/agent other", ROOM)
    assert "is other" in await desk.ask("/agent", ROOM, thread="7")
    assert "is third" in await desk.ask("/agent", ROOM, thread="8", user="2")
    await desk.ask("/agent default", ROOM, thread="7", user="3")
    assert "is default" in await desk.ask("/agent", ROOM, thread="7", user="4")
    assert "is other" in await desk.ask("/agent", ROOM, user="5")


async def test_a_restricted_agent_and_its_history_serve_nobody_else(open_desk, model):
    agents = {"other": TWO["other"] | {"allow_from": "role:oncall"}}
    desk = await open_desk(ROLES | {"agents": "other", "chats": {"direct": {"agent": "other"}}}, agents=agents)
    await desk.ask("/agent other", ROOM)
    await desk.ask("secret", ROOM)
    await desk.ask("mine", ROOM, user="2")
    assert said(model.requests[-1]) == ["mine"] and system(model.requests[-1]) != "Be other."
    assert "You may not use" in await desk.ask("hello", "2", user="2")
    assert len(model.requests) == 2


async def test_a_waiting_question_is_refused_once_its_agent_is_taken_away(open_desk, model):
    desk = await open_desk({"agents": "other"}, agents=TWO)
    await desk.ask("/agent other")
    await desk.crash()
    await desk.say("hello")
    reload(desk, agents=())
    await desk.start()
    await desk.sees("You may not use")
    assert not model.requests


async def test_roles_that_cannot_be_looked_up_open_no_door(open_desk, model, monkeypatch):
    monkeypatch.setattr(ChannelSettings, "role_id_format", IdFormat(r"S\d", example="S1"))
    roles = {"interns": ["S1"], "outsiders": ["role:interns"], "muted": ["5"]}
    desk = await open_desk(
        {"roles": roles, "deny_from": "role:muted", "chats": {ROOM: {"deny_from": "role:outsiders"}}}
    )
    for chat, user in ((ROOM, "1"), (ROOM, "5"), (DM, "1")):
        await desk.intake.receive(replace(desk.message("hello", chat), sender=Sender(user, groups=(UNKNOWN_ROLES,))))
    await desk.idle()
    assert ["could not look up your roles" in shown for shown in desk.shown(ROOM)] == [True]
    assert desk.shown(DM) == ["ok"] and len(model.requests) == 1


async def test_both_sides_are_told_when_unknown_roles_cost_a_tool(open_desk, model, monkeypatch):
    monkeypatch.setattr(ChannelSettings, "role_id_format", IdFormat(r"S\d", example="S1"))
    channel = {**ROLES, "roles": {"oncall": ["S1", "3"]}}
    desk = await open_desk(channel, agents=restricted(memory_save={"allow_from": "role:oncall"}))
    for user in ("3", "1", "1"):
        await desk.intake.receive(replace(desk.message("hello", ROOM), sender=Sender(user, groups=(UNKNOWN_ROLES,))))
        await desk.idle()
    assert ["memory_save" in offered(request) for request in model.requests] == [True, False, False]
    told = ["roles could not be looked up" in json.dumps(request["messages"][-1]) for request in model.requests]
    assert told == [False, True, True]
    assert ["could not look up your roles" in shown for shown in desk.shown(ROOM)] == [False, True, False]

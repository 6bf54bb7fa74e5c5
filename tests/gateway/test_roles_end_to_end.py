"""Roles and `/agent` on each platform, through the real CLI, across a reload and a kill."""

import asyncio
import json

from tests.conftest import only
from tests.daemon import until
from tests.fakes.discord_server import SERVER
from tests.fakes.model import Answer
from tests.fakes.platform import PRIVATE, Place
from tests.gateway.desk import said
from tests.gateway.inbox.test_schedules_end_to_end import fall_due
from tests.gateway.readiness import reload
from tests.gateway.test_approvals_and_pairing import choose
from tests.gateway.turn.test_roles import offered, system

THREAD = Place(2, group=True, thread=7)
TIME = Answer(calls=[("current_time", {})])


def oncall(platform, user):
    """The role's entry for this person: the platform's own role or user group, where it has those."""
    if platform.type == "discord":
        platform.roles[user] = ["90"]
        return "90"
    if platform.type == "slack":
        platform.group_members = [user]
        return "S1"
    return platform.user_id(user)


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_a_tool_and_its_approval_follow_the_roles(platform, model, begin):
    roles = {"oncall": [oncall(platform, 1)], "leads": [platform.user_id(3)]}
    rule = {"allow_from": ["role:oncall"], "approvers": ["role:leads"]}
    scene = await begin({"roles": roles}, agents={"default": {"tool_policy": {"current_time": rule}}})

    model.script = [TIME]
    await platform.say("go", THREAD)
    request = await scene.sees("May I run current_time", THREAD)
    await choose(platform, request, "Approve", 1)
    await scene.sees("Only an approver can", THREAD)
    await choose(platform, request, "Approve", 3)
    await scene.finished()
    assert offered(model.requests[0]) == ["current_time"]
    [result] = results(model.requests[-1])

    await scene.daemon.kill()
    await scene.daemon.start(platform)
    model.script = [TIME]
    await scene.ask("me too", THREAD, user=2)
    earlier, refused = results(model.requests[-1])
    assert not offered(model.requests[-1]) and earlier != result and "may not use this tool" in refused

    await reload(scene.daemon, {"channels": {"bot": {"roles": {"oncall": [platform.user_id(2)]}}}})
    await scene.ask("now?", THREAD, user=2)
    assert offered(model.requests[-1]) == ["current_time"] and result in results(model.requests[-1])
    await scene.ask("and I?", THREAD)
    assert not offered(model.requests[-1]) and result not in results(model.requests[-1])


@only("discord")
async def test_each_agent_keeps_its_history_and_the_choice_lasts(platform, model, begin):
    coder = {"provider": "main", "system_prompt": "You code.", "allow_from": ["role:oncall"]}
    channel = {"roles": {"oncall": [oncall(platform, 1)]}, "agents": ["default", "coder"]}
    scene = await begin(channel, agents={"coder": coder})
    await scene.ask("first", THREAD)
    await platform.say("!agent coder", THREAD, user=2)
    await scene.sees("no such agent for you here. Available: default.", THREAD)
    await platform.say("!agent coder", THREAD)
    await scene.sees("The agent is now coder.", THREAD)

    model.script = [Answer([asyncio.Event()])]
    await platform.say("second", THREAD)
    await until(lambda: len(model.requests) == 2)
    await scene.daemon.kill()
    await scene.daemon.start(platform)
    await scene.finished(2)
    await reload(scene.daemon, {"agents": {"coder": {"system_prompt": "You code well."}}})
    await scene.ask("third", THREAD)
    request = model.requests[-1]
    assert system(request) == "You code well." and [text.split()[-1] for text in said(request)] == ["second", "third"]

    await reload(scene.daemon, {"channels": {"bot": {"roles": {"oncall": [platform.user_id(2)]}}}})
    await scene.ask("fourth", THREAD)
    request = model.requests[-1]
    assert "code" not in system(request) and [text.split()[-1] for text in said(request)] == ["first", "fourth"]


@only("discord")
async def test_a_servers_rules_hold_in_its_threads_and_not_in_private(platform, model, begin):
    scene = await begin({"chats": {f"server:{SERVER}": {"instructions": "Speak like a pirate."}}})
    await scene.ask("hello", THREAD)
    await scene.ask("hello", PRIVATE)
    assert ["pirate" in system(request) for request in model.requests] == [True, False]


@only("discord", "slack")
async def test_a_platforms_role_counts_in_private_too(platform, model, begin):
    scene = await begin({"roles": {"staff": [oncall(platform, 1)]}, "allow_from": ["role:staff"]})
    assert await scene.ask() == "ok"
    await platform.say("hello", Place(2), user=2)
    await scene.sees("This bot is private", Place(2))


@only("discord", "slack")
async def test_a_schedule_runs_with_its_agent_and_its_owners_present_roles(platform, model, begin):
    tools = {"tools": ["schedule_create", "current_time"], "tool_policy": {"current_time": {"allow_from": "role:on"}}}
    planner = {"provider": "main", "system_prompt": "You plan."} | tools
    scene = await begin({"roles": {"on": [oncall(platform, 1)]}, "agents": ["planner"]}, agents={"planner": planner})
    await platform.say("!agent planner", THREAD)
    model.script = [Answer(calls=[("schedule_create", {"prompt": "report", "cron": "0 9 * * *"})])]
    await scene.ask("every day", THREAD)
    await fall_due(scene)
    await scene.finished(2)
    assert system(model.requests[-1]) == "You plan." and "current_time" in offered(model.requests[-1])

    await scene.daemon.stop()
    platform.roles, platform.group_members = {1: []}, []
    await asyncio.sleep(1)  # An occurrence is known by its second, so one in the same second would be a repeat.
    await fall_due(scene)
    await scene.daemon.start(platform)
    await scene.finished(3)
    assert "report" in json.dumps(model.requests[-1]) and offered(model.requests[-1]) == ["schedule_create"]


@only("discord", "slack")
async def test_a_denied_role_stays_out_while_the_platform_does_not_say_who_holds_it(platform, model, begin):
    platform.fail("member" if platform.type == "discord" else "user_groups", "blocked", times=100)
    scene = await begin({"roles": {"muted": [oncall(platform, 1)]}, "deny_from": ["role:muted"]})
    await platform.say("hello")
    await scene.sees("could not look up your roles")
    assert not model.requests

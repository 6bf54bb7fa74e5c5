"""Roles and the rules for chats, as the configuration resolves and explains them."""

import pytest

from channels.discord.settings import DiscordSettings
from channels.slack.settings import SlackSettings
from config.admission import ruling
from config.loading.explanation import explain
from config.people import Person, Place
from config.schema.agents import AgentSettings
from config.tool_policy import approvers_of, may_use, named_policy

MODEL = "providers: {main: {model: m}}\n"


def test_a_role_holds_people_platform_roles_and_other_roles():
    channel = DiscordSettings(token="t", roles={"staff": ["role:oncall", 1], "oncall": [2, 90, "role:staff"], "a": 3})
    assert channel.person("1").roles == channel.person("5", ["server:7", "role:90"]).roles == ("oncall", "staff")
    assert channel.person("5", ["server:90", "role:a", "role:staff"]).roles == ()
    assert channel.without_roles(["role:staff", "4"]) == ["4", "1", "2", "90"]


def test_the_most_specific_entry_wins_and_refusals_add_up():
    chats = {
        "server:7": {"agent": "s", "admins": 1, "deny_from": 8, "allow_roles": 90, "limits": {"schedules_per_user": 2}},
        "20": {"instructions": "chat", "allow_from": "*", "limits": {"usd_per_day": 5, "user_tokens_per_day": 9}},
        "20/30": {"agent": "t", "deny_from": 9, "limits": {"user_tokens_per_day": 3}},
        "direct": {"agent": "d"},
    }
    channel, thread = DiscordSettings(token="t", chats=chats), Place("20", "30", server="7")
    chat, limits = channel.chat_at(thread), channel.limits_at(thread)
    assert (chat.agent, chat.instructions, chat.admins, chat.allow_roles) == ("t", "chat", ("1",), None)
    assert (limits.user_tokens_per_day, limits.schedules_per_user, limits.usd_per_day) == (3, 2, None)
    assert [ruling(channel, thread, user).verdict for user in "789"] == ["admitted", "denied", "denied"]
    places = Place("20", "31", server="7"), Place("21", private=True), Place("22", server="6")
    assert [channel.agents_at(place) for place in places] == [["s"], ["d"], ["default"]]
    assert ruling(channel, Place("21", server="7"), "7").verdict == "stranger"


def test_a_refused_guest_is_told_apart_from_a_stranger():
    channel = SlackSettings(bot_token="b", allow_workspaces="T1")
    assert "allow_guests" in ruling(channel, Place("C1"), "U1", ["workspace:T1"], "guest").cause
    assert "allow_guests" not in ruling(channel, Place("C1"), "U1", ["workspace:T2"], "guest").cause


def test_each_key_of_a_tools_rule_is_inherited_by_itself():
    rules = {"kit_*": {"allow_from": "role:a", "approvers": "2"}, "kit_read": "allow", "kit_all": {"allow_from": "*"}}
    agent = AgentSettings(tool_policy=rules | {"shut": {"allow_from": None}})
    tools = ("kit_read", "kit_all", "shut", "other")
    assert [may_use(agent, Person("1"), tool) for tool in tools] == [False, True, False, True]
    assert [may_use(agent, Person("1", ("a",)), tool) for tool in tools] == [True, True, False, True]
    assert [named_policy(agent.policies, tool) for tool in tools] == ["allow", "ask", None, None]
    assert approvers_of(agent, "kit_all") == ("2",)


def slack(keys, agents="default: {provider: main}"):
    return f"{MODEL}agents: {{{agents}}}\nchannels: {{slack: {{bot_token: b, app_token: a, {keys}}}}}\n"


def with_rule(rule):
    return f"default: {{provider: main, tools: current_time, tool_policy: {{current_time: {rule}}}}}"


def with_coder(keys=""):
    return f"default: {{provider: main}}, coder: {{type: acp, command: c, cwd: repo, {keys}}}"


OPEN = "allow_from: '*', approvers: asker, roles: {oncall: S1, all: '*'}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (slack("roles: {oncall: U1}, deny_from: 'role:oncal'"), "did you mean `oncall`"),
        (slack("chats: {C1: {admins: 'role:leads'}}"), "unknown role `leads`"),
        (slack("roles: {oncall: ada}"), "`ada` matches nobody"),
        (slack("agents: [codr]", with_coder()), "unknown agent `codr`"),
        (slack(OPEN, with_rule("{allow_from: 'role:leads'}")), "unknown role `leads`"),
        (slack(OPEN, with_rule("{approvers: [asker, U1]}")), "cannot be both"),
        (slack(OPEN, with_rule("")), "expected allow, ask or deny"),
        (slack("allow_from: '*'", with_rule("{approvers: U1}")), None),
        (slack("allow_from: 'role:a', roles: {a: [U1, U2]}", with_rule("ask")), "approve their own"),
        (slack("chats: {'D*': }"), "matches no chat"),
        (slack("chats: {'server:1': }"), "has no servers"),
        (slack("chats: {C1/general: }"), "is not a thread's id"),
        (slack("chats: {direct: , C1/1712345678.000100: }"), None),
        (slack("chats: {C1: {limits: {usd_per_day: 1}}}"), "chats.C1.limits.usd_per_day: cannot count"),
        (slack("chats: {C1: {limits: {concurrent_runs: 1}}}"), "for the whole channel"),
        (slack(f"{OPEN}, agents: coder", with_coder()), "runs programs"),
        (slack(f"{OPEN}, chats: {{direct: {{agent: coder}}}}", with_coder()), "runs programs"),
        (slack(f"{OPEN}, agents: coder", with_coder("allow_from: 'role:all'")), "runs programs"),
        (slack(f"{OPEN}, agents: coder", with_coder("allow_from: 'role:oncall'")), None),
    ],
)
def test_mistakes(check, text, said):
    check(text, said)


def test_the_explanation_names_the_rule_behind_each_thing(load_text):
    agents = with_rule("{allow_from: 'role:oncall', approvers: U9}") + ", other: {provider: main, allow_from: U9}"
    keys = f"{OPEN}, agents: other, chats: {{C1: {{admins: 'role:oncall', limits: {{tokens_per_day: 5000}}}}}}"
    settings = load_text(slack(keys, agents)).settings
    assert list(explain(settings, "slack", Place("C1"), "U1", ["role:S1"])) == [
        "roles: all, oncall",
        "entries of chats: C1",
        "answered: yes (allow_from has *)",
        "admin: yes (chats.C1.admins)",
        "respond: mention (channels.slack.respond)",
        "limit tokens_per_day: 5,000 (chats.C1.limits)",
        "agent default: answers here (channels.slack.agent)",
        "  tool current_time: ask (tool_policy.current_time); approvers: U9",
        "agent other: not for them (agents.other.allow_from)",
    ]
    lines = list(explain(settings, "slack", Place("D1", private=True), "U2", []))
    assert {"admin: no", "  tool current_time: not for them (tool_policy.current_time.allow_from)"} <= set(lines)

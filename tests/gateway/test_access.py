from types import SimpleNamespace

import pytest

from channels.discord.settings import DiscordSettings
from channels.inbound import Route, Sender
from channels.slack.settings import SlackSettings
from config.schema.root import Settings
from gateway import access
from gateway.settings import BotSettings

MEMBER = Sender("1", groups=("server:10", "role:20"))
THREAD = Route("chat", "thread")


def verdict(settings, sender=MEMBER, route=THREAD):
    return access.judge(settings, route, sender)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "stranger"),
        ({"allow_from": [1]}, "admitted"),
        ({"allow_from": [11, 10, 20]}, "stranger"),
        ({"allow_from": "*"}, "admitted"),
        ({"allow_chats": ["chat"]}, "admitted"),
        ({"allow_servers": [10]}, "admitted"),
        ({"allow_roles": [20]}, "admitted"),
        ({"allow_roles": [10], "allow_servers": [20]}, "stranger"),
        ({"allow_from": [1], "allow_roles": [20], "deny_from": [1]}, "denied"),
        ({"deny_from": [1], "chats": {"chat": {"allow_from": [1]}}}, "denied"),
        ({"allow_from": "*", "chats": {"chat": {"deny_from": [1]}}}, "denied"),
        ({"allow_from": "*", "chats": {"chat": {"allow_from": []}}}, "stranger"),
        ({"allow_servers": [10], "chats": {"chat": {"allow_roles": [21]}}}, "stranger"),
        ({"chats": {"chat": {"allow_roles": [20]}}}, "admitted"),
        ({"chats": {"other": {"allow_from": "*"}}}, "stranger"),
        ({"allow_from": [1], "direct_messages": False}, "admitted"),
    ],
)
def test_rules(rules, expected):
    assert verdict(DiscordSettings(token="t", **rules)) == expected


def test_direct_messages_switch_separately():
    settings = DiscordSettings(token="t", allow_from="*", direct_messages=False)
    assert verdict(settings, route=Route("dm", private=True)) == "no_direct_messages"


@pytest.mark.parametrize("rule", [{"allow_workspaces": ["T1"]}, {"allow_chats": ["chat"]}])
@pytest.mark.parametrize(("standing", "switch"), [("guest", "allow_guests"), ("external", "allow_external")])
def test_guests_and_outsiders_are_opt_in(rule, standing, switch):
    sender, tokens = (
        Sender("U1", groups=("workspace:T1",), standing=standing),
        {"bot_token": "xoxb-1", "app_token": "xapp-1"},
    )
    assert verdict(SlackSettings(**tokens, **rule), sender) == "stranger"
    assert verdict(SlackSettings(**tokens, **rule, **{switch: True}), sender) == "admitted"


@pytest.mark.parametrize(
    ("offices", "approvers"),
    [
        ({}, ["asker"]),
        ({"admins": "admin"}, ["admin"]),
        ({"admins": "admin", "approvers": "named"}, ["named"]),
        ({"admins": "admin", "approvers": "asker"}, ["asker"]),
    ],
)
def test_who_approves(offices, approvers):
    channel = DiscordSettings(token="t", **offices)
    bot = BotSettings(SimpleNamespace(name="bot", settings=channel), Settings(agents={"default": {}}))
    named = access.approvers(bot.resolve(Route("1"), Sender("asker")))
    people = map(channel.person, ("asker", "admin", "named"))
    assert [person.id for person in people if access.may_approve(named, person, "asker")] == approvers


def test_asker_is_not_mixed_with_named_approvers():
    mistakes = DiscordSettings(token="t", approvers=["asker", "3"]).mistakes({})
    assert [mistake[0] for mistake in mistakes] == [("approvers",)]

"""The mistakes that would leave the bot open, or its spending unlimited."""

import pytest

from channels.registry import installed_platforms
from config.loading.environment import VENDORS
from config.loading.loader import load
from config.mistakes import ConfigError

TOKEN = "0123456789abcdef"
CHANNELS = {
    "telegram": "token: '1:a'",
    "discord": "token: t",
    "slack": "bot_token: b, app_token: a",
    "matrix": "homeserver: 'http://h', access_token: t",
}
CODER = "agents: {default: {type: acp, command: coder, cwd: repo}}\n"
FREE = "{input_usd_per_mtok: 0, output_usd_per_mtok: 0}"


def channel(platform, keys):
    return f"channels: {{{platform}: {{{CHANNELS[platform]}, {keys}}}}}\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("server:\n  token: #abc", "bot.yaml:2: server.token: this is empty"),
        ("server:\n  token:", "bot.yaml:2: server.token: this is empty"),
        ("server:\n  token: ' '", "bot.yaml:2: server.token: this is empty"),
        ("server:\n  token: ${UNSET:-}", "bot.yaml:2: server.token: this is empty"),
        (f"server: {{token: {TOKEN[1:]}}}", "openssl rand"),
        (f"server: {{token: '#{TOKEN[1:]}'}}", None),
        ("channels: {web: }\napi: {clients: {ci: {token: abc, channels: web}}}", "ci.token: has fewer than 16"),
        (channel("telegram", "webhook_secret: abc"), "webhook_secret: has fewer than 16"),
        ("server: {allowed_hosts: chat.example.com}", "needs `server.token`"),
        (f"server: {{allowed_hosts: chat.example.com, token: {TOKEN}}}", None),
        (CODER + "channels: {web: }", "need `server.token`"),
        (CODER + f"channels: {{web: }}\nserver: {{token: {TOKEN}}}", None),
    ],
)
def test_tokens(check, text, said):
    check(text, said)


def test_a_short_token_in_a_variable_is_named_by_it(check, environ):
    environ["DRAFTWIRE_TOKEN"] = "abc"
    check("server:", "DRAFTWIRE_TOKEN: server.token: has fewer than 16")


@pytest.mark.parametrize(
    ("platform", "keys", "said"),
    [
        ("telegram", "deny_from: ['@user2']", "`@user2` matches nobody"),
        ("telegram", "allow_from: ['@ada'], deny_from: ['@ada']", "`@ada` matches nobody"),
        ("telegram", "chats: {'-5': {deny_from: [ada]}}", "chats.-5.deny_from: `ada` matches nobody"),
        ("telegram", "deny_from: ['*', 2], chats: {'-1001234567890': }", None),
        ("slack", "deny_from: [C012AB3CD]", "`C012AB3CD` matches nobody"),
        ("slack", "deny_from: [U012AB3CD, W012AB3CD]", None),
        ("matrix", "deny_from: ['@*:spam.example', '@eve:example.org']", None),
        ("matrix", "deny_from: ['@eve*:example.org']", "matches nobody"),
        ("matrix", "chats: {'#ops:example.org': }", "matches no chat"),
        ("telegram", "chats: {'@ops': }", "matches no chat"),
        ("telegram", "chats: {'-100123/news': }", "matches no chat"),
        ("slack", "chats: {'D*': }", "looks like C012AB3CD"),
        ("slack", "chats: {general: }", "matches no chat"),
        ("discord", "allow_servers: [10], chats: {10: }", "a server's id"),
        ("discord", "allow_servers: [10], chats: {11: }", None),
    ],
)
def test_a_rule_that_can_match_nothing(check, platform, keys, said):
    check(channel(platform, keys), said)


def test_one_list_of_denied_people_may_serve_two_platforms(check):
    both = ", ".join(f"{name}: {{{CHANNELS[name]}, deny_from: [2, U2]}}" for name in ("telegram", "slack"))
    check(f"channels: {{{both}}}", None)


@pytest.mark.parametrize(
    ("prompt", "is_cut"),
    [
        ("Ask for the order # first. Never give refunds.", True),
        ("Help in #support today", True),
        ("Be brief. #1 rule: no refunds", True),
        ("#support is where you answer", True),
        ("# Role", True),
        ("Send people to\n      #support for refunds", True),
        ("\n      # Rules\n      Never give refunds.", True),
        ("Be brief. # or system_prompt_file: prompt.md", False),
        ("'Ask for the order # first' # a comment", False),
        ("|\n      # Rules\n      Ask for the order # first", False),
        ("You teach C#\n    # tools: [current_time]", False),
    ],
)
def test_a_prompt_that_a_hash_cuts_short(check, prompt, is_cut):
    text = f"agents:\n  default:\n    provider: tour\n    system_prompt: {prompt}\n"
    check(text, ":4: agents.default.system_prompt: YAML drops" if is_cut else None)


def test_a_schedules_prompt_that_a_hash_cuts_short(check):
    schedule = "schedules:\n  s:\n    cron: '@daily'\n    channel: web\n    chat: a\n    prompt: Sum up #ops\n"
    check("channels: {web: }\n" + schedule, "schedules.s.prompt: YAML drops")


@pytest.mark.parametrize(
    ("rules", "agent", "is_refused"),
    [
        ("allow_from: '*'", "tools: [fs_*]", True),
        ("allow_from: [1, 2]", "tools: ['*']", True),
        ("allow_chats: [-5]", "tools: [fetch_url], tool_policy: {'fetch*': ask}", True),
        ("allow_from: '*', approvers: '*'", "tools: [fs_*]", True),
        ("allow_from: '*'", "tools: [fs_*], tool_policy: {'fs_read*': allow}", True),
        ("allow_from: '*'", "tools: [fs_*], tool_policy: {'*': allow, fs_write: ask}", True),
        ("allow_from: '*', approvers: asker", "tools: [fs_*]", False),
        ("allow_from: '*', admins: 1", "tools: [fs_*]", False),
        ("allow_from: 1", "tools: [fs_*]", False),
        ("allow_from: '*'", "tools: ['*'], tool_policy: {fs_*: allow}", False),
        ("allow_from: '*'", "tools: [current_time], tool_policy: {fetch_url: ask}", False),
        ("allow_from: '*'", "tools: [current_time], tool_policy: {'*': ask, current_time: allow}", False),
    ],
)
def test_a_tool_that_asks_needs_somebody_to_approve(check, load_text, rules, agent, is_refused):
    text = f"tools: {{mcp: {{fs: {{command: x}}}}}}\nagents: {{default: {{provider: tour, {agent}}}}}\n"
    check(text + channel("telegram", rules), "`approvers: asker`" if is_refused else None)


@pytest.mark.parametrize(
    ("platform", "rules"),
    [
        ("matrix", "allow_from: ['@*:matrix.org']"),
        ("telegram", "allow_chats: [-5]"),
        ("discord", "allow_servers: [10]"),
        ("discord", "allow_roles: [10]"),
        ("discord", "allow_from: [1], chats: {5: {allow_roles: [10]}}"),
        ("slack", "allow_workspaces: [T1]"),
    ],
)
def test_an_acp_agent_behind_a_wildcard_chat_or_group(check, platform, rules):
    channels = channel(platform, f"approvers: asker, {rules}")
    check(CODER + channels, "allow_everyone: true")
    check(CODER.replace("repo", "repo, allow_everyone: true") + channels, None)


def test_an_open_chat_with_another_agent_does_not_open_the_acp_agent(check):
    agents = CODER.replace("}}", "}, plain: {provider: tour}}")
    check(agents + channel("telegram", "admins: 1, allow_from: 1, allow_chats: -5, chats: {-5: {agent: plain}}"), None)


@pytest.mark.parametrize(
    ("cwd", "store", "said"),
    [
        (".", "/elsewhere/d.db", "holds the configuration"),
        ("..", "/elsewhere/d.db", "holds the configuration"),
        ("../link", "/elsewhere/d.db", "holds the configuration"),
        ("data", "data/d.db", "holds the store"),
        ("repo", "repo-data/d.db", None),
    ],
)
def test_an_acp_agents_folder(check, tmp_path, cwd, store, said):
    (tmp_path / "link").symlink_to("etc")
    check(CODER.replace("repo", cwd) + f"storage: {{url: 'sqlite:///{store}'}}", said)


@pytest.mark.parametrize("name", ["draftwire.yml", "draftwire.yaml.txt"])
def test_a_misnamed_file_is_not_ignored(tmp_path, name):
    (tmp_path / name).write_text("channels: {web: }")
    with pytest.raises(ConfigError, match=f"{name}: this file is not read; name it draftwire.yaml"):
        load(None, installed_platforms())
    assert load(tmp_path / name, installed_platforms()).path


def test_a_deny_rule_that_no_tool_could_be_named_by(check):
    agent = "agents: {default: {provider: tour, tools: [fs_*], tool_policy: {fs_files.delete: deny}}}"
    check("tools: {mcp: {fs: {command: x}}}\n" + agent, "`fs_files.delete` matches no tool")


@pytest.mark.parametrize(
    ("agent", "rest", "said"),
    [
        ("provider: listed", "", None),
        ("provider: own", "", "cannot count `mine`, which has no price; add `mine: {input_usd_per_mtok"),
        ("provider: listed, models: own", "", "cannot count `mine`"),
        ("provider: listed, fallback: own", "", "cannot count `mine`"),
        ("provider: own", f"prices: {{own: {FREE}}}", None),
        ("provider: own", f"prices: {{mine: {FREE}}}", None),
        ("provider: own", "prices: {mine: {audio_usd_per_minute: 1}}", "cannot count `mine`"),
        ("type: a2a, url: 'http://a'", "", "cannot count `default`"),
        ("type: a2a, url: 'http://a'", f"prices: {{default: {FREE}}}", None),
        ("provider: listed", "speech: {transcribe: {model: whisper-1}}", None),
        ("provider: listed", "speech: {transcribe: {model: small, type: local}}", None),
        ("provider: listed", "speech: {speak: {model: voice, base_url: 'http://box'}}", "speech_usd_per_mchar"),
    ],
)
def test_a_limit_in_dollars_needs_a_price_for_every_model(check, agent, rest, said):
    providers = "providers: {listed: {model: gpt-4o}, own: {model: mine, base_url: 'http://box/v1'}}\n"
    text = f"{providers}agents: {{default: {{{agent}}}}}\n{rest}\n"
    check(text + "channels: {web: {limits: {user_usd_per_day: 1}}}", said)
    check(text + "channels: {web: }", None)


@pytest.mark.parametrize("vendor", [each for each in VENDORS if each.type != "ollama"], ids=lambda each: each.type)
def test_the_default_models_have_a_price(check, vendor):
    provider = f"providers: {{main: {{type: {vendor.type}, model: {vendor.default_model}}}}}\n"
    check(provider + "channels: {web: {limits: {usd_per_day: 1}}}", None)


@pytest.mark.parametrize(
    ("keys", "is_refused"),
    [
        ("command: opencode", True),
        ("command: /usr/bin/opencode, env: {HOME: /srv}", True),
        ("command: opencode, mode: build", False),
        ("""command: opencode, env: {OPENCODE_PERMISSION: '{"*": "ask"}'}""", False),
    ],
)
def test_opencode_must_be_told_to_ask(check, tmp_path_factory, keys, is_refused):
    text = f"agents: {{default: {{type: acp, cwd: {tmp_path_factory.mktemp('work')}, {keys}}}}}\n"
    check(text + channel("telegram", "allow_from: 1"), "without asking" if is_refused else None)

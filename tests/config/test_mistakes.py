import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import config
from channels.registry import installed_platforms
from config.loading.loader import load
from config.mistakes import ConfigError

EXAMPLE, DOTENV = ((Path(config.__file__).parent / name).read_text() for name in ("example.yaml", "example.env"))
SECRET = "4242:s3cr3tS3cr3t"
TELEGRAM = f"channels:\n  telegram:\n    token: {SECRET}\n    "
BOMB = "n0: &n0 [x]\n" + "".join(f"n{n + 1}: &n{n + 1} [{f'*n{n},' * 9}]\n" for n in range(9))


@pytest.fixture
def mistakes(load_text):
    def lines(text, **beside):
        with pytest.raises(ConfigError) as error:
            load_text(text, **beside)
        assert "s3cr3t" not in str(error.value)
        return [re.sub(r"^\S*/", "", line) for line in str(error.value).splitlines()]

    return lines


def test_every_mistake_is_listed_at_once_in_the_order_of_the_file(mistakes):
    text = f"""\
        providers:
          main: {{model: m, api_key: "${{KEY}}", streaming: maybe}}
          broken: {{}}
        agents:
          default: {{provider: mian, fallback: [broken]}}
        channels:
          telegram:
            tokn: {SECRET}
            draft_update_interval_ms: 0
            stream_mode: partal
          web:
          web:
    """
    assert mistakes(text) == [
        "bot.yaml:2: providers.main.api_key: KEY is unset or empty; set it in the environment or .env, "
        "or write ${KEY:-default}",
        "bot.yaml:2: providers.main.streaming: expected true or false",
        "bot.yaml:3: providers.broken.model: this key is required",
        "bot.yaml:5: agents.default.provider: unknown provider `mian`; did you mean `main`?",
        "bot.yaml:8: channels.telegram.tokn: unknown key; did you mean `token`?",
        "bot.yaml:9: channels.telegram.draft_update_interval_ms: must be greater than 0",
        "bot.yaml:10: channels.telegram.stream_mode: expected one of off, partial, multi_message; "
        "did you mean `partial`?",
        "bot.yaml:12: channels.web: duplicate key; it is already set on line 11",
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("allow_from: *", 'quote it: "*"'),
        ("allow_from: [1, *]", 'quote it: "*"'),
        ("allow_from: *s3cr3t", 'quote it: "*"'),
        ("allow_from: [@ada:example.org]", "starts with @"),
        ("allow_chats: [!room:example.org]", "starts with !"),
        ("allow_chats: !room:example.org", "starts with !"),
        ("allow_chats: #general", "starts with #"),
        ("allow_chats: [#general]", "starts with #"),
        ("allow_from: [“1”]", "typographic"),
        ("allow_from: 1 2", "commas between ids"),
        ("allow_from: [1, 2", "brackets"),
        ("\tallow_from: [1]", "tabs"),
        ("stream_mode:partial", "space after the colon"),
        ("\xa0\xa0allow_from: [1]", "non-breaking"),
        ("stream_mode = partial", "`key: value`"),
        ('agent: "C:\\data"', "backslash"),
        ("allow_chats: [1, #general]", "starts with #"),
        ("timezone: Europe/Berln", "did you mean `Europe/Berlin`?"),
        ("timezone: New York", "did you mean `America/New_York`?"),
        ("timezone: GMT+2", "use an IANA name"),
        ("timezone: Europe", "unknown time zone"),
        ("timezone: ../zone", "unknown time zone"),
        ("limits: {concurrent_runs_per_chat: 0}", "greater than 0"),
        ("agent: a: b", "colon in quotes"),
        ("agent: \x00", "control character"),
        ("webhook_secret: $HOOK_SECRET", "needs braces: ${HOOK_SECRET}"),
        ("agent: ${A B}", "$${"),
        ("agent: ${file:missing}", "No such file"),
        ("rate_limit: 0", "above 0"),
        ("draft_update_interval_ms: 1s", "no unit"),
        ("max_attachment_mb: nan", "finite"),
        ("stream_drafts: true", "only for slack, web"),
        ("chats: {1: {respnd: always}}", "did you mean `respond`?"),
        ("api_base_url: api.telegram.org", "expected a URL"),
        ("api_base_url: http://me:s3cr3t/x", "expected a URL"),
        ("webhook_secret: s3cr3t s3cr3t", "copy it again"),
    ],
)
def test_a_mistake_in_a_channel_names_its_line_and_cause(mistakes, line, cause):
    (mistake,) = mistakes(f"{TELEGRAM}{line}\nserver:\n  port: 1\n")
    assert mistake.startswith("bot.yaml:4: ")
    assert cause in mistake


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "the file is empty"),
        ("- a", "expected sections"),
        ("server:\n---\nserver:", "second YAML document"),
        ("```yaml\nserver:\n```", "code fence"),
        ("server:".encode("utf-16"), "save it as UTF-8"),
        ("%YAML 1.3\n---\nserver:", "out of range"),
        ("chanels:", "did you mean `channels`?"),
        ("Server: {port: 1}", "did you mean `server`?"),
        ("_env_file: x", "unknown key"),
        ("server:\n  storage:", "one level up"),
        ("server: {host: 'localhost:80'}", "no scheme, port"),
        ("channels: [telegram]", "`key: value` lines"),
        ("channels: {telegarm: {}}", "did you mean `telegram`?"),
        ("channels: {web: {token:s3cr3t}}", "space after the colon"),
        ("channels: {telegram: {token: s3cr3t}}", "BotFather"),
        ("channels: {web: {stream_mode: multi_message}}", "drafts only"),
        ("channels: {slack: {bot_token: b, app_token: a, stream_mode: multi_message}}", "drafts only"),
        ("channels: {web: {stream_mode: partial, stream_drafts: false}}", "contradicts"),
        ("channels: {slack: {bot_token: b}}", "`app_token` (Socket Mode) or `signing_secret`"),
        ("channels: {slack: {bot_token: b, app_token: '${APP}'}}", "APP is unset"),
        ("channels: {discord: {token: t, chats: {1: {respond: always}}}}", "message_content_intent: true"),
        ("channels: {discord: {token: s3cr3t}, b: {type: discord, token: s3cr3t}}", "`discord` has the same token"),
        ("channels: {discord: {token: a}, b: {type: discord, token: b, gateway_url: 'ws://h'}}", "whole process"),
        ("channels: {web: {agent: helper}}", "unknown agent `helper`"),
        ("channels: {web: {chats: {1: {agent: helper}}}}", "unknown agent `helper`"),
        ("channels: {web: }\nagents: {a: {provider: tour}}", "unknown agent `default`"),
        ("channels: {web: }\nproviders: {a: {model: m}, b: {model: m}}", "define it under `agents`"),
        ("providers: {a: {model: claude-x, api_key: s3cr3t}}", "go to OpenAI"),
        ("agents: {a: {provider: tour, tools: [current_tme]}}", "did you mean `current_time`?"),
        ("agents: {a: {provider: tour, tool_policy: {fetchurl: deny}}}", "did you mean `fetch_url`?"),
        ("agents: {a: {provider: tour, system_prompt_file: gone.md}}", "No such file"),
        ("tools: {mcp: {a: }}", "exactly one of"),
        ("server: {public_url: 'http://bot.example.com'}", "Only loopback may use http"),
        ("tools: {mcp: {a: {command: c, url: 'http://h'}}}", "exactly one of"),
        ("tools: {python: {a: tools.run}}", "module:function"),
        ("tools: {python: {a: 'gone.py:run'}}", "there is no file"),
        ("storage: {url: 'mysql://me:s3cr3t@h/db'}", "expected sqlite"),
        pytest.param("# " + "x" * 2**20, "1 MiB", id="huge"),
        pytest.param("- " * 5000, "deeper", id="deep"),
        ("a: &a [*a]", "past the limit"),
        ("a: &a {<<: *a}", "past the limit"),
        pytest.param(BOMB, "past the limit", id="bomb"),
    ],
)
def test_a_mistake_is_named_once(mistakes, text, cause):
    (mistake,) = mistakes(text)
    assert cause in mistake


def test_a_bad_line_in_dotenv_is_named_without_its_value(mistakes):
    (mistake,) = mistakes("server:", dotenv="A=1\n\nB: s3cr3t\n")
    assert mistake.startswith(".env:3: write this line as NAME=value")


@pytest.mark.parametrize(
    ("dotenv", "said"),
    [
        ("A=1\n# comment\n\nmy-name=s3cr3t", ".env:4: write this line as NAME=value"),
        ('A=1\r\n\r\n\r\nB="s3cr3t\r\nC=1', ".env:4: write this line as NAME=value, quotes closed"),
        pytest.param("A=1\n" * 6000, ".env: the file is past the limit of 5,000 lines", id="long"),
        pytest.param(
            "A0=s3cr3t\n" + "".join(f"A{n + 1}=${{A{n}}}${{A{n}}}\n" for n in range(60)), "1 MiB", id="doubling"
        ),
    ],
)
def test_a_dotenv_that_cannot_be_read_is_named(mistakes, caplog, dotenv, said):
    (mistake,) = mistakes("server:", dotenv=dotenv.encode())
    assert said in mistake
    assert caplog.records == []


@pytest.mark.parametrize("unclosed", ['agent: "helper', "agent: 'helper", 'admins: ["1]'])
@pytest.mark.parametrize("later", ["", """allow_from: ["*", '*']""", """webhook_url: "http://h" # it's mine"""])
def test_an_unclosed_quote_is_reported_where_it_opens(mistakes, unclosed, later):
    (mistake,) = mistakes(f"{TELEGRAM}{unclosed}\n    respond: always\n\n    {later}\nserver:\n  port: 1\n")
    assert mistake.startswith("bot.yaml:4: a quote opens on this line")


def test_a_quoted_value_of_several_lines_is_not_blamed_for_a_later_mistake(mistakes):
    (mistake,) = mistakes('agents:\n  a:\n    system_prompt: "one\n      two"\n    tools: [*]')
    assert mistake.startswith("bot.yaml:5: an unquoted *")


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: cannot read the file"):
        load(tmp_path / "gone.yaml", installed_platforms())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("TELEGRAM_BOT_TOKEN", "TELEGRAM_BOT_TOKEN: channels.telegram.token: expected digits"),
        ("SLACK_BOT_TOKEN", "set SLACK_APP_TOKEN too"),
        ("DRAFTWIRE_PORT", "DRAFTWIRE_PORT: server.port: expected a whole number"),
        ("OPENAI_API_KEY_FILE", "cannot read the file that OPENAI_API_KEY_FILE names"),
    ],
)
def test_with_no_file_a_mistake_names_its_variable(environ, name, cause):
    environ[name] = "s3cr3t"
    with pytest.raises(ConfigError, match=cause) as error:
        load(None, installed_platforms())
    assert "s3cr3t" not in str(error.value)


SLIPS = st.sampled_from([*"*&!#@:-[]{}'\"\t\n,|>?%~$", "", "  ", ": ", "- ", "${", "<<: ", "null", "!!int ", "\n  x: "])


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, len(EXAMPLE)), st.integers(0, 30), SLIPS), min_size=1, max_size=3))
def test_no_slip_of_the_hand_gives_anything_but_a_config_error(load_text, slips):
    text = EXAMPLE
    for at, removed, typed in slips:
        text = text[:at] + typed + text[at + removed :]
    with contextlib.suppress(ConfigError):
        loaded = load_text(text.encode(), dotenv=DOTENV)
        assert all(channel.agent in loaded.settings.agents for channel in loaded.settings.channels.values())


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ("mcp: {a: {command: npx -y @scope/server /srv}}", "tools.mcp.a.command: name the program alone"),
        ("mcp: {a: {command: npx, headers: {A: b}}}", "tools.mcp.a.headers: a `command` gets no headers"),
        ("mcp: {a: {url: 'http://127.0.0.1:1', env: {A: b}}}", "tools.mcp.a.env: a `url` gets no environment"),
        ("python: {my tool: 'os:getcwd'}", "tools.python.my tool: cannot name a tool"),
    ],
)
def test_a_tool_that_could_never_work_is_a_mistake(mistakes, tools, said):
    (line,) = mistakes(f"tools:\n  {tools}")
    assert line.startswith(f"bot.yaml:2: {said}")


@pytest.mark.parametrize(
    "block",
    [
        '{\n    "mcpServers": {\n        "files": {"command": "npx"}\n    }\n}\n',
        '"mcpServers": {"files": {"command": "npx"}}\n',
        "tools:\n  mcpServers:\n    files: {command: npx}\n",
    ],
)
def test_a_pasted_block_of_mcp_servers_is_pointed_to_its_place(mistakes, block):
    [mistake] = mistakes(f"timezone: UTC\n{block}")
    assert "`tools.mcp`" in mistake


def test_personal_accounts_need_an_address_to_return_to_and_a_secret(mistakes):
    found = "\n".join(mistakes("tools: {mcp: {a: {command: c, oauth: {per_user: true}}}}"))
    assert all(f"this needs {what}" in found for what in ("a `url`", "`server.public_url`", "`storage.secret`"))


def test_an_unset_variable_of_a_personal_account_is_reported_once(mistakes):
    text = "tools: {mcp: {a: {url: '${URL}', oauth: {per_user: true}}}}\nstorage: {secret: '${SECRET}'}"
    assert ["is unset" in mistake for mistake in mistakes(text)] == [True, True]

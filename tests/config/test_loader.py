from pathlib import Path

import pytest

import config
from channels.registry import installed_platforms
from config.loading.loader import load
from config.people import Place
from config.schema.root import TOUR

EXAMPLE, DOTENV = ((Path(config.__file__).parent / name).read_text() for name in ("example.yaml", "example.env"))
TELEGRAM = "providers: {main: {model: m}}\nchannels:\n  telegram:\n    token: '1:a'\n    "


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n\n", 5).rstrip(),
        lambda text: text.replace(": partial", ": Partial").replace(": true", ": TRUE").replace("8080", '"8080"'),
        lambda text: text.replace("\nSLACK", "\nexport SLACK").replace("=xapp-replace-me", ' = "xapp-replace-me" # x'),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(load_text, retype):
    clean = load_text(EXAMPLE, dotenv=DOTENV)
    assert clean.warnings == ()
    assert load_text(retype(EXAMPLE).encode(), dotenv=retype(DOTENV).encode()).settings == clean.settings


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("stream_mode: off", "mode", "off"),
        ("stream_mode: false", "mode", "off"),
        ("stream_mode: MULTI_MESSAGE", "mode", "multi_message"),
        ("stream_mode:", "mode", "partial"),
        ("type: Telegram", "type", "telegram"),
        ("native_drafts: yes", "draft_interval_s", 0.3),
        ("allow_from: [007, 1.10, 1e3, 0x1F, 1_000]", "allow_from", ("007", "1.10", "1e3", "0x1F", "1_000")),
        ("allow_from: 12", "allow_from", ("12",)),
        ("allow_from: 1, 2", "allow_from", ("1", "2")),
        ("allow_from: [${IDS}, ${NONE:-}, '*']", "allow_from", ("1", "2", "*")),
        ("allow_from: ${NONE:-}", "allow_from", ()),
        ("allow_from: # nobody yet", "allow_from", ()),
        ("draft_update_interval_ms: ${NONE:-250}", "draft_update_interval_ms", 250),
        ("rate_limit: off", "rate_limit", False),
        ("rate_limit: 0.5", "rate_limit", 0.5),
        ("api_base_url: http://127.0.0.1:1/", "api_base_url", "http://127.0.0.1:1"),
    ],
)
def test_channel_values(load_text, environ, line, key, value):
    environ["IDS"] = "1, 2"
    assert getattr(load_text(TELEGRAM + line).settings.channels["telegram"], key) == value


def test_a_chat_id_is_kept_as_written(load_text):
    chats = load_text("channels: {web: {chats: {-00123: {respond: always}, 1e3: }}}").settings.channels["web"].chats
    assert list(chats) == ["-00123", "1e3"]


def test_empty_sections_take_their_defaults(load_text):
    settings = load_text("---\nproviders:\nagents:\ntools:\nserver:\nchannels:\n  web:\n---\n").settings
    assert (settings.server.port, settings.channels["web"].type) == (8080, "web")
    assert settings.agents["default"].provider == TOUR


def test_one_provider_implies_an_agent_without_tools(load_text):
    agent = load_text(TELEGRAM).settings.agents["default"]
    assert (agent.provider, agent.tools) == ("main", ())


def test_stream_mode_is_another_spelling_of_stream_drafts(load_text):
    text = "channels: {a: {type: web, stream_mode: off}, b: {type: web, stream_drafts: no, stream_mode: off}, web: }"
    assert [channel.mode for channel in load_text(text).settings.channels.values()] == ["off", "off", "partial"]


def test_free_form_values_keep_their_yaml_types(load_text):
    text = "providers: {p: {model: 3.10, extra_body: {a: 0.90, b: [true, '1', null], c: ${N:-7}, d: 2025-01-01}}}"
    provider = load_text(text).settings.providers["p"]
    assert provider.model == "3.10"
    assert provider.extra_body == {"a": 0.9, "b": [True, "1", None], "c": 7, "d": "2025-01-01"}


def test_anchors_and_merges(load_text):
    text = "channels:\n  a: &base {type: web, admins: [1], on_busy: interrupt}\n  b: {<<: *base, admins: [2]}"
    channel = load_text(text).settings.channels["b"]
    assert (channel.admins, channel.on_busy) == (("2",), "interrupt")


def test_variables_come_from_the_environment_then_dotenv_then_files(load_text, environ, tmp_path):
    environ |= {"A": "real", "B": "", "C_FILE": "c", "YAML": "x: [1] # ${A}"}
    prompt = "${A} ${B} ${C} ${file:d} ${E:-e, f} $${A} $A ${YAML} ${G} ${H} ${I:-none}"
    text = f"agents:\n  default:\n    provider: tour\n    system_prompt: {prompt}"
    loaded = load_text(text, dotenv="A=dotenv\nB=b\nG=${A}!\nH='${A}'\nI= # later\n", c="c\n", d="d\r\n")
    expected = "real b c d e, f ${A} $A x: [1] # ${A} real! ${A} none"
    assert loaded.settings.agents["default"].system_prompt == expected
    assert "G" not in environ
    assert set(loaded.watched) == {tmp_path / "etc" / name for name in ("bot.yaml", ".env", "c", "d")}


@pytest.mark.parametrize(
    ("dotenv", "value"),
    [
        ('V="two\nlines"', "two\nlines"),
        ("V=a#b # comment", "a#b"),
        ("v=lower\nV=upper", "upper"),
        ("V=first\nV=last", "last"),
        ("V=a\nV=${V}b", "ab"),
        ("export V='pa${ss}word'", "pa${ss}word"),
        ("A='${B}'\nV=${A}${B:-c}", "${B}c"),
        ("model_config=x\n_env_file=y\nV=1", "1"),
    ],
)
def test_dotenv_values(load_text, environ, dotenv, value):
    environ |= {"V": " ", "not a name \udcff": "\udcff", "NOT_UTF8": "\udcff"}
    loaded = load_text("agents: {default: {provider: tour, system_prompt: '${V}'}}", dotenv=dotenv)
    assert loaded.settings.agents["default"].system_prompt == value


def test_the_time_zone_is_the_chats_then_the_channels_then_the_top_levels(load_text):
    text = """
        timezone: europe/berlin
        channels:
          web:
          b: {type: web, timezone: Asia/Tokyo, chats: {1: {timezone: America/New_York}, 2: {respond: always}}}
    """
    settings = load_text(text).settings
    web, other = settings.channels.values()
    zones = [
        settings.timezone_of(channel, Place(chat))
        for channel, chat in ((web, "1"), (other, "1"), (other, "2"), (other, "3"))
    ]
    assert zones == ["Europe/Berlin", "America/New_York", "Asia/Tokyo", "Asia/Tokyo"]
    assert load_text("server:").settings.timezone == "UTC"


def test_stray_variables_set_nothing(load_text, environ):
    clean = load_text(TELEGRAM).settings
    environ |= {"SERVER": '{"port": 1}', "server__port": "1", "LOGGING": "x", "DISCORD_BOT_TOKEN": "x"}
    assert load_text(TELEGRAM).settings == clean


def test_container_variables_are_only_defaults(load_text, environ):
    environ |= {"DRAFTWIRE_HOST": "::1", "DRAFTWIRE_PORT": "1", "DRAFTWIRE_TOKEN": 16 * "t"}
    environ["DRAFTWIRE_STORAGE_URL"] = "sqlite:////data/d.db"
    settings = load_text("server: {port: 0}").settings
    assert (settings.server.host, settings.server.port) == ("::1", 0)
    assert settings.server.token.get_secret_value() == 16 * "t"
    assert settings.storage.url.get_secret_value() == "sqlite:////data/d.db"


def test_paths_resolve_against_the_file(load_text, tmp_path):
    text = """
        agents: {default: {provider: tour, system_prompt_file: prompt, tools: [mine, my_files_*]}}
        tools:
          python: {mine: "mine.py:run", other: "pkg.mod:run"}
          mcp: {my files: {command: bin/serve, args: [--port, 080]}, b: {command: uvx, cwd: sub}}
    """
    settings = load_text(text, prompt="Say ${HI}.\n", **{"mine.py": ""}).settings
    etc, (files, other) = tmp_path / "etc", settings.tools.mcp.values()
    assert settings.agents["default"].system_prompt == "Say ${HI}."
    assert settings.tools.python == {"mine": f"{etc}/mine.py:run", "other": "pkg.mod:run"}
    assert (files.command, files.args, files.cwd) == (f"{etc}/bin/serve", ("--port", "080"), etc)
    assert (other.command, other.cwd) == ("uvx", etc / "sub")
    assert settings.storage.url.get_secret_value() == f"sqlite:///{etc}/data/draftwire.db"


def test_which_file_is_read(environ, tmp_path):
    assert load(None, installed_platforms()).path is None
    assert tmp_path / "draftwire.yaml" in load(None, installed_platforms()).watched
    for name in ("draftwire.yaml", "named.yaml"):
        (tmp_path / name).write_text("channels: {web: }")
    assert load(None, installed_platforms()).path == tmp_path / "draftwire.yaml"
    environ["DRAFTWIRE_CONFIG"] = "named.yaml"
    assert load(None, installed_platforms()).path == tmp_path / "named.yaml"
    assert load(Path("draftwire.yaml"), installed_platforms()).path == tmp_path / "draftwire.yaml"


def test_with_nothing_at_all_the_tour_answers_on_the_web():
    loaded = load(None, installed_platforms())
    agent = loaded.settings.agents["default"]
    assert (agent.provider, agent.tools, loaded.settings.providers) == (TOUR, ("current_time",), {})
    assert list(loaded.settings.channels) == ["web"]
    assert any("scripted tour" in note for note in loaded.notes)


def test_channels_from_the_usual_variables(environ, tmp_path):
    (tmp_path / ".env").write_text("TELEGRAM_BOT_TOKEN=1:hidden\nDRAFTWIRE_ALLOW_FROM=1,U2\n")
    environ |= {"DISCORD_BOT_TOKEN": "d", "SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
    loaded = load(None, installed_platforms())
    allowed = {name: channel.allow_from for name, channel in loaded.settings.channels.items()}
    assert allowed == dict.fromkeys(("telegram", "discord", "slack"), ("1", "U2")) | {"web": ("*",)}
    assert "Channel telegram, from TELEGRAM_BOT_TOKEN." in loaded.notes
    assert loaded.warnings == ()


@pytest.mark.parametrize(
    ("variables", "kind", "base_url"),
    [
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}, "openai_compatible", None),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k", "DRAFTWIRE_MODEL": "claude-x"}, "anthropic", None),
        ({"OPENAI_BASE_URL": "http://h/v1", "DRAFTWIRE_MODEL": "claude-x"}, "openai_compatible", "http://h/v1"),
        ({"GEMINI_API_KEY": "k", "OPENAI_API_KEY": ""}, "gemini", None),
        ({"OLLAMA_HOST": "box"}, "ollama", "http://box:11434"),
        ({"OLLAMA_HOST": ":1"}, "ollama", "http://127.0.0.1:1"),
        ({"OLLAMA_HOST": "box:1", "OPENAI_API_KEY": "k", "DRAFTWIRE_MODEL": "qwen3:8b"}, "ollama", "http://box:1"),
        ({"OLLAMA_HOST": "box:1"}, "ollama", "http://box:1"),
        ({"OLLAMA_HOST": "https://box"}, "ollama", "https://box"),
        ({"OLLAMA_HOST": "box/ollama/"}, "ollama", "http://box:11434/ollama"),
        ({"OLLAMA_HOST": "box:1/ollama"}, "ollama", "http://box:1/ollama"),
        ({"OLLAMA_HOST": "::1"}, "ollama", "http://[::1]:11434"),
        ({"OLLAMA_HOST": "[::1]:1"}, "ollama", "http://[::1]:1"),
        ({"OLLAMA_HOST": "ollama.com", "OLLAMA_API_KEY": "k"}, "ollama", "https://ollama.com"),
        ({"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "http://h"}, "anthropic", "http://h"),
        ({"GEMINI_API_KEY": "k", "ANTHROPIC_BASE_URL": "http://h"}, "gemini", None),
        ({"GOOGLE_API_KEY": "k", "GOOGLE_GEMINI_BASE_URL": "http://h"}, "gemini", "http://h"),
        ({"GOOGLE_API_KEY": "for maps", "OLLAMA_HOST": "box"}, "ollama", "http://box:11434"),
        ({"OPENAI_API_KEY": "k", "DRAFTWIRE_MODEL": "gpt-6-luna"}, "openai_responses", None),
        ({"OPENAI_API_KEY": "k", "DRAFTWIRE_MODEL": "gpt-5-pro"}, "openai_responses", None),
        ({"OPENAI_BASE_URL": "http://h/v1", "DRAFTWIRE_MODEL": "gpt-6-luna"}, "openai_compatible", "http://h/v1"),
    ],
)
def test_a_model_from_the_usual_variables(environ, variables, kind, base_url):
    environ |= variables
    settings = load(None, installed_platforms()).settings
    provider = settings.providers[settings.agents["default"].provider]
    assert (provider.type, provider.base_url) == (kind, base_url)
    assert provider.model == variables.get("DRAFTWIRE_MODEL", provider.model)


@pytest.mark.parametrize(
    "variables",
    [
        {"OLLAMA_HOST": "box", "OLLAMA_API_KEY": "right"},
        {"GOOGLE_API_KEY": "right"},
        {"GOOGLE_API_KEY": "wrong", "GEMINI_API_KEY": "right"},
    ],
)
def test_the_key_comes_from_the_vendors_variable(environ, variables):
    environ |= variables
    assert load(None, installed_platforms()).settings.providers["main"].api_key.get_secret_value() == "right"


@pytest.mark.parametrize(
    ("rest", "warning"),
    [
        ("", "nobody is allowed"),
        ("allow_chats: [-1]", None),
        ("allow_from: 1\n    approvers: asker", None),
        ("allow_from: 1\n    admins: ['@ada']", "`@ada` matches nobody"),
        ("allow_chats: ['#general']", "is not a chat's id"),
    ],
)
def test_warnings(load_text, rest, warning):
    warnings = load_text(TELEGRAM + rest).warnings
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_a_tab_at_a_lines_end_and_a_lone_server_tool_are_read(load_text):
    provider = load_text("providers:\t\n  a:\n    model: m \t\n\t\n    server_tools: web_search").settings.providers[
        "a"
    ]
    assert (provider.model, provider.server_tools) == ("m", ("web_search",))


@pytest.mark.parametrize(
    ("tz", "zone"), [("Asia/Tokyo", "Asia/Tokyo"), (":Asia/Tokyo", "Asia/Tokyo"), ("JST-9", "UTC")]
)
def test_tz_gives_the_default_time_zone(load_text, monkeypatch, tz, zone):
    monkeypatch.setenv("TZ", tz)
    assert load_text("server:").settings.timezone == zone
    assert load_text("timezone: Europe/Berlin").settings.timezone == "Europe/Berlin"

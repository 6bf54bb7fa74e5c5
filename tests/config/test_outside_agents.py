import re
from pathlib import Path

import pytest

from channels.registry import installed_platforms
from config.loading.loader import load
from config.loading.secrets import secrets_of
from config.loading.summary import summarise
from config.mistakes import ConfigError

CODER = "{type: acp, command: bin/coder, cwd: repo}"


@pytest.fixture
def read(tmp_path):
    def loaded(agent, rules="allow_from: [7]", name="default"):
        other = "" if name == "default" else ", default: {provider: tour}"
        rules += ", admins: 7"
        text = f"agents: {{{name}: {agent}{other}}}\nchannels: {{telegram: {{token: '123456:abc', {rules}}}}}"
        (tmp_path / "bot.yaml").write_text(text)
        return load(tmp_path / "bot.yaml", installed_platforms())

    return loaded


def test_an_acp_agent_needs_no_model_and_its_paths_follow_the_file(read, tmp_path):
    loaded = read(CODER)
    assert loaded.warnings == ()
    assert f"agent default (acp): {tmp_path / 'bin/coder'} in {tmp_path / 'repo'}" in summarise(loaded.settings)


def test_a_remote_agents_headers_are_secrets(read):
    settings = read("{type: A2A, url: 'http://agent:9000/', headers: {Authorization: Bearer s3cr3t-t0ken}}").settings
    assert "s3cr3t-t0ken" in secrets_of(settings)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("{type: acp, command: coder}", "cwd: this key is required"),
        ("{type: acp, command: coder acp, cwd: .}", "name the program alone"),
        ("{type: ag_ui}", "url: this key is required"),
        ("{type: ag-ui, url: 'http://a'}", "did you mean `ag_ui`?"),
        ("{type: a2a, url: 'agent:9000'}", "expected a URL"),
        ("{type: a2a, url: 'http://a', tools: [current_time]}", "only for an agent with `type: model`"),
        ("{type: a2a, url: 'http://a', approval_pattern: '('}", "expected a regular expression"),
        ("{url: 'http://a'}", "only for an agent with `type: ag_ui` or `type: a2a`"),
        ("{tools: [current_time]}", "provider: this key is required"),
        ("{provder: tour}", "did you mean `provider`?"),
    ],
)
def test_a_mistake_is_named_once(read, agent, message):
    with pytest.raises(ConfigError) as refused:
        read(agent)
    [line] = str(refused.value).splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("name", "rules", "is_open"),
    [
        ("default", "allow_from: ['*']", True),
        ("default", "allow_from: [7], chats: {'-5': {allow_from: ['*']}}", True),
        ("coder", "allow_from: ['*'], chats: {'-5': {agent: coder}}", True),
        ("coder", "allow_from: ['*'], chats: {'-5': {agent: coder, allow_from: [7]}}", False),
        ("coder", "allow_from: ['*']", False),
    ],
)
def test_an_acp_agent_is_open_to_everyone_only_if_the_file_says_so(read, name, rules, is_open):
    assert read(CODER.replace("}", ", allow_everyone: true}"), rules, name).settings.agents[name].allow_everyone
    if is_open:
        with pytest.raises(ConfigError, match="allow_everyone: true"):
            read(CODER, rules, name)
    else:
        assert read(CODER, rules, name).settings.agents[name].type == "acp"


def test_the_manual_has_a_working_file_for_each_protocol(tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/agents.md").read_text(encoding="utf-8")
    keys = "".join(f"{vendor}_API_KEY=key\n" for vendor in ("ANTHROPIC", "OPENAI", "GEMINI"))
    (tmp_path / ".env").write_text(f"TELEGRAM_BOT_TOKEN=123456:abc\nAGENT_TOKEN=token\n{keys}")
    types = []
    for example in re.findall(r"```yaml\n(agents:.*?)```", page, re.DOTALL):
        (tmp_path / "bot.yaml").write_text(example)
        types.append(load(tmp_path / "bot.yaml", installed_platforms()).settings.agents["default"].type)
    assert types == ["acp", "ag_ui", "a2a"]

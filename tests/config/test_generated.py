import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from channels.registry import installed_platforms
from config.schema.json_schema import json_schema
from scripts.reference import SECTIONS, pages

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def accepts():
    Draft202012Validator.check_schema(schema := json_schema(installed_platforms()))
    return lambda text: Draft202012Validator(schema).is_valid(YAML(typ="safe", pure=True).load(text))


def test_the_generated_pages_are_current():
    for name, text in pages().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run: python -m scripts.reference"


def test_the_reference_has_a_table_for_every_section():
    documented = {model.__name__ for model in SECTIONS.values()}
    assert set(json_schema(installed_platforms())["$defs"]) <= documented


def test_the_manuals_examples_load(load_text):
    page = (ROOT / "docs/operating/configuration.md").read_text(encoding="utf-8")
    (dotenv,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        assert load_text(example, dotenv=dotenv + "TELEGRAM_BOT_TOKEN=1:a").settings.channels


@pytest.mark.parametrize(
    "text",
    [
        pytest.param((ROOT / "config/example.yaml").read_text(), id="example"),
        pytest.param((ROOT / "config/starter.yaml").read_text(), id="starter"),
        "server: {port: '${PORT}'}\ntools:\nagents:",
        "channels: {telegram: {token: t, allow_from: 1, stream_mode: false, rate_limit: 2, native_drafts: '${N}'}}",
        "channels: {bot: {type: Telegram, token: t, stream_mode: Partial, chats: {1: {allow_from: [2]}}}}",
        "channels: {slack: {type: web}}",
        "tools: {mcp: {a: {command: c, args: [--port, 80], env: {DEBUG: true}}}}",
    ],
)
def test_the_json_schema_accepts_what_people_write(accepts, text):
    assert accepts(text)


@pytest.mark.parametrize(
    "text",
    [
        "chanels:",
        "server: {port: many}",
        "providers: {a: {}}",
        "channels: {bot: {token: t}}",
        "channels: {bot: {type: irc}}",
        "channels: {bot: {type: web, token: t}}",
        "channels: {web: {stream_mode: multi_message}}",
        "channels: {telegram: {token: t, draft_update_interval_ms: 0}}",
    ],
)
def test_the_json_schema_refuses_mistakes(accepts, text):
    assert not accepts(text)

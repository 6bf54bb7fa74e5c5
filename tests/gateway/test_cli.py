import json
import re
import socket
import subprocess

import pytest

from tests.daemon import DRAFTWIRE
from tests.warm import run_warm


@pytest.fixture
def draftwire(tmp_path):
    def run(*arguments, **variables):
        done = run_warm(DRAFTWIRE, *arguments, cwd=tmp_path, env=variables)
        assert "Traceback" not in done.stderr
        return done

    return run


def test_init_writes_a_valid_file_and_never_overwrites(draftwire, tmp_path):
    assert draftwire("init").returncode == 0
    checked = draftwire("check", OPENAI_API_KEY="sk-very-secret")
    assert checked.returncode == 0
    assert "channel web (web): agent default; partial" in checked.stdout
    assert "very-secret" not in checked.stdout
    (tmp_path / "draftwire.yaml").write_text("mine")
    assert draftwire("init").returncode == 2
    assert (tmp_path / "draftwire.yaml").read_text() == "mine"
    assert draftwire("init", "--config", "no/such/folder.yaml").returncode == 2


@pytest.mark.parametrize("command", ["run", "check", "doctor"])
def test_a_mistake_exits_2_with_its_line(draftwire, tmp_path, command):
    (tmp_path / "bot.yaml").write_text("server:\n  prot: 1\n")
    done = draftwire(command, "--config", "bot.yaml")
    assert done.returncode == 2
    assert done.stderr.endswith("bot.yaml:2: server.prot: unknown key; did you mean `port`?\n")


def test_check_with_no_file_says_what_was_chosen_and_writes_nothing(draftwire, tmp_path):
    done = draftwire("check", TELEGRAM_BOT_TOKEN="1:a", ANTHROPIC_API_KEY="key")
    assert done.returncode == 0
    assert "from ANTHROPIC_API_KEY" in done.stdout
    assert "warning: DRAFTWIRE_ALLOW_FROM: channels.telegram.allow_from: nobody is allowed" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_check_names_the_tools_that_ask_after_untrusted_text(draftwire, tmp_path):
    (tmp_path / "draftwire.yaml").write_text(
        "providers: {main: {type: ollama, model: m}}\n"
        "agents: {default: {provider: main, tools: ['*'], tool_policy: {'schedule_*': allow, memory_forget: deny}}}\n"
        "tools: {python: {now: 'time:time'}}\n"
    )
    assert "the asker must confirm: fetch_url, memory_save, now\n" in draftwire("check").stdout


def test_a_port_that_is_taken_exits_2_with_the_remedy(draftwire):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = draftwire("run", DRAFTWIRE_PORT=str(taken.getsockname()[1]))
    assert done.returncode == 2
    assert "already in use" in done.stderr.lower()
    assert "DRAFTWIRE_PORT" in done.stderr


def test_schema_and_version(draftwire):
    assert "channels" in json.loads(draftwire("schema").stdout)["properties"]
    assert re.fullmatch(r"draftwire 0\.\d+\.\d+ \(build [0-9a-f]{10}\)\n", draftwire("--version").stdout)


@pytest.mark.parametrize(("command", "unneeded"), [("--help", "pydantic"), ("check", "aiohttp|telegram|sqlalchemy")])
def test_a_command_imports_only_what_it_needs(tmp_path, command, unneeded):
    variables = {"PYTHONPROFILEIMPORTTIME": "1", "TELEGRAM_BOT_TOKEN": "1:a"}
    done = subprocess.run([DRAFTWIRE, command], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint(unneeded.split("|"))

"""Runs `examples/company`, with only the addresses of Slack, the model and the tracker changed."""

import os
import re
import shutil
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.conftest import only
from tests.daemon import DRAFTWIRE, Daemon, free_port, merged, until
from tests.fakes.model import Answer
from tests.fakes.platform import Place
from tests.gateway.conftest import Scene
from tests.gateway.turn.test_roles import offered, system
from tests.warm import run_warm

ROOT = Path(__file__).parents[2]
THREAD = Place(2, group=True, thread=7)
VARIABLES = {
    "OPENAI_API_KEY": "key",
    "SLACK_BOT_TOKEN": "xoxb-1",
    "SLACK_APP_TOKEN": "xapp-1",
    "WORKSPACE_ID": "T1",
    "ONCALL_GROUP_ID": "S1",
    "LEAD_IDS": "U00000003,U00000004",
    "PUBLIC_URL": "https://bot.example.com",
    "STORE_SECRET": "0123456789abcdef",
}


def copied(tmp_path):
    home = shutil.copytree(ROOT / "examples/company", tmp_path / "company")
    variables = VARIABLES | {"TRACKER_URL": f"http://127.0.0.1:{free_port()}/mcp"}
    (home / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    return home


def test_check_says_what_the_page_shows(tmp_path):
    page = (ROOT / "docs/guides/company.md").read_text(encoding="utf-8")
    command, shown = re.search(r"\$ draftwire (check.*)\n([^…]+)", page).groups()
    printed = run_warm(DRAFTWIRE, *command.split(), cwd=copied(tmp_path)).stdout
    assert printed.startswith(shown) and "knowledge handbook: yes" in printed


@only("slack")
async def test_each_person_gets_what_the_page_says(platform, model, tmp_path, monkeypatch):
    home = copied(tmp_path)
    (kubectl := home / "kubectl").write_text(
        f"#!{sys.executable}\nimport sys; print(*sys.argv[1:], file=open('ran', 'w'))"
    )
    kubectl.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    platform.metered, platform.group_members = False, [1]
    text = (home / "draftwire.yaml").read_text().replace("C0INCIDENTS", platform.chat_id(THREAD))
    local = {
        "providers": {"main": model.config() | {"model": "gpt-4o"}},
        "prices": {"main": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}},
        "channels": {"slack": platform.config() | {"rate_limit": False}},
    }
    scene = Scene(platform, Daemon(home, merged(YAML(typ="safe").load(text), local), warm=True))
    try:
        await scene.daemon.start(platform)
        model.script = [Answer(calls=[("knowledge_search", {"query": "paid leave"})])]
        await scene.ask("How much leave do I have?", Place(2), user=2)
        request = model.requests[-1]
        assert "30 days" in request["messages"][-1]["content"] and "This chat is private" in system(request)
        assert "tracker_sign_in" in offered(request) and "restart_service" not in offered(request)
        assert "You may not use" in await scene.ask("restart it", THREAD, user=2)
        await scene.ask("what is wrong?", THREAD, user=3)
        assert offered(model.requests[-1]) == ["current_time"]

        model.script = [Answer(calls=[("restart_service", {"service": "web"})])]
        await platform.say("restart it", THREAD)
        await platform.click(await scene.sees("service: web", Place(3)), "Approve", user=3)
        await scene.finished(4)
        assert (home / "ran").read_text() == "rollout restart deployment/web\n"

        model.script = [Answer(calls=[("schedule_create", {"text": "Call Ada", "in_s": 1})])]
        await scene.ask("remind me", Place(2), user=2)
        await until(lambda: any(shown.text.endswith("Call Ada") for shown in platform.messages(Place(2))))
    finally:
        await scene.daemon.kill()
        print(scene.daemon.log[-6000:])

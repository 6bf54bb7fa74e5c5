import os

import pytest

from config.schema.root import Settings
from tests.daemon import DRAFTWIRE, Daemon, free_port, merged, until
from tests.deploy.shipped import CONFIGS, DEPLOY, POD, yaml
from tests.deploy.visitor import answers, status_of
from tests.fakes.telegram import FakeTelegram
from tests.gateway.readiness import has_state
from tests.real.postgres import postgres  # noqa: F401
from tests.warm import run_warm

CLOSING_S = 5
KEYS = {"OPENAI_API_KEY": "sk-replace-me", "TELEGRAM_BOT_TOKEN": "123456:replace-me"}
(CONTAINER,) = POD["containers"]


def run(folder, *command, **variables):
    return run_warm(*command, cwd=folder, env={"PATH": os.environ["PATH"], **variables})


@pytest.mark.parametrize("name", CONFIGS)
def test_a_shipped_config_is_valid(name, tmp_path):
    (tmp_path / "draftwire.yaml").write_text(CONFIGS[name])
    done = run(tmp_path, DRAFTWIRE, "check", "--config", "draftwire.yaml", **KEYS)
    assert done.returncode == 0, done.stderr


def test_compose_starts_with_the_example_variables_as_they_are(tmp_path):
    (tmp_path / "draftwire.yaml").write_text(CONFIGS["config/draftwire.yaml"])
    (tmp_path / ".env").write_text((DEPLOY / "example.env").read_text())
    done = run(tmp_path, DRAFTWIRE, "check")
    assert done.returncode == 0, done.stderr
    assert "ollama" in done.stdout


def test_the_engines_wait_longer_than_a_shutdown_takes():
    def needed_s(name):
        recovery = Settings.model_validate({"recovery": yaml.load(CONFIGS[name]).get("recovery", {})}).recovery
        return recovery.shutdown_grace_s + CLOSING_S

    compose = yaml.load(DEPLOY / "compose.yaml")["services"]["draftwire"]
    assert int(compose["stop_grace_period"].removesuffix("s")) >= needed_s("config/draftwire.yaml")
    pause_s = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert POD["terminationGracePeriodSeconds"] >= pause_s + needed_s("kubernetes")


async def test_the_health_check_follows_the_port_and_outlives_a_mistake(tmp_path):
    daemon = Daemon(tmp_path, {"channels": {"web": {}}}, warm=True)
    port = str(daemon.config["server"]["port"])

    def check(port_variable):
        return run(tmp_path, DEPLOY / "healthcheck.py", DRAFTWIRE_PORT=port_variable)

    await daemon.start()
    try:
        await answers(f"{daemon.url}/healthz")
        assert check(str(free_port())).returncode == 0
        daemon.path.write_text("channels: [")
        assert check(port).returncode == 0
    finally:
        await daemon.kill()
    failed = check(port)
    assert failed.returncode == 1
    assert f"no answer on 127.0.0.1:{port}" in failed.stderr


@pytest.mark.postgres
async def test_pods_stay_ready_without_a_platform_but_not_without_the_store(tmp_path, model, postgres):  # noqa: F811
    ready, alive = (CONTAINER[probe]["httpGet"]["path"] for probe in ("readinessProbe", "livenessProbe"))
    async with FakeTelegram() as telegram:
        revoked = telegram.config() | {"token": "4242:revoked"}
        local = {"providers": {"main": model.config()}, "channels": {"telegram": revoked}}
        config = merged(yaml.load(CONFIGS["kubernetes"]), local) | {"storage": {"url": postgres.create_database()}}
        pods = [Daemon(tmp_path / name, config, warm=True) for name in ("one", "two")]
        for pod in pods:
            await pod.start()
        try:
            for pod in pods:
                await answers(pod.url + ready)
                await until(lambda pod=pod: has_state(pod, "telegram", "down"))
                assert await status_of(f"{pod.url}/readyz") == 503
            postgres.stop()
            for pod in pods:
                await answers(pod.url + ready, 503)
                assert await status_of(pod.url + alive) == 200
            postgres.start()
            for pod in pods:
                await answers(pod.url + ready)
        finally:
            for pod in pods:
                await pod.kill()

"""What Compose makes of its file. `.ci/deploy` installs Compose and runs this."""

import json
import os
import shutil
import subprocess

import pytest

from tests.deploy.shipped import CONFIGS, DEPLOY

OLLAMA = {"ollama", "ollama-pull"}


@pytest.fixture
def services(tmp_path):
    """`services(text of .env, flags)` resolves a copy of the file."""
    shutil.copy(DEPLOY / "compose.yaml", tmp_path)

    def resolve(variables, *flags):
        if variables:
            (tmp_path / ".env").write_text(variables)
        command = ["docker-compose", *flags, "config", "--format", "json"]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["services"]

    return resolve


@pytest.mark.parametrize(
    ("profiles", "added"),
    [([], set()), (["ollama"], OLLAMA), (["postgres"], {"postgres"}), (["ollama", "postgres"], OLLAMA | {"postgres"})],
)
def test_each_profile_adds_its_services_and_publishes_no_more(services, profiles, added):
    found = services("", *(f"--profile={name}" for name in profiles))
    assert set(found) == {"draftwire"} | added
    assert all(service["read_only"] for service in found.values())
    assert [port["host_ip"] for service in found.values() for port in service.get("ports", [])] == ["127.0.0.1"]


def test_the_example_pulls_the_model_that_the_config_names_and_sets_no_password(services):
    found = services((DEPLOY / "example.env").read_text())
    environment = found["draftwire"]["environment"]
    assert found["ollama-pull"]["environment"]["MODEL"] == environment["OLLAMA_MODEL"]
    assert environment["DRAFTWIRE_TOKEN"] == environment["PGPASSWORD"] == environment["DRAFTWIRE_STORAGE_URL"] == ""
    default = services("\n", "--profile=ollama")["ollama-pull"]["environment"]["MODEL"]
    assert f"${{OLLAMA_MODEL:-{default}}}" in CONFIGS["config/draftwire.yaml"]


def test_a_password_moves_the_store_unless_a_url_is_given(services):
    variables = "COMPOSE_PROFILES=postgres\nPOSTGRES_PASSWORD='p@ss/w#rd'\n"
    found = services(variables)
    environment = found["draftwire"]["environment"]
    assert environment["DRAFTWIRE_STORAGE_URL"] == "postgresql://draftwire@postgres/draftwire"
    assert environment["PGPASSWORD"] == found["postgres"]["environment"]["POSTGRES_PASSWORD"] == "p@ss/w#rd"
    own = "postgresql://db.example.org/bots"
    assert (
        services(f"{variables}DRAFTWIRE_STORAGE_URL={own}")["draftwire"]["environment"]["DRAFTWIRE_STORAGE_URL"] == own
    )

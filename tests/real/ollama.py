"""A real Ollama server with a tiny model, both installed by `.ci/ollama`."""

import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache" / "draftwire-tests") / "ollama"


@dataclass(frozen=True)
class Ollama:
    url: str
    model: str = "smol"


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    if not (ROOT / "ready").exists():
        give_up = pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up("Ollama is not installed: run .ci/ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home = tmp_path_factory.mktemp("ollama")
    env = {"HOME": str(home), "OLLAMA_MODELS": str(ROOT / "models"), "OLLAMA_HOST": f"127.0.0.1:{port}"}
    with (home / "log").open("w") as log:
        command = [ROOT / "env" / "bin" / "ollama", "serve"]
        process = subprocess.Popen(command, env=os.environ | env | {"OLLAMA_NO_CLOUD": "1"}, stdout=log, stderr=log)
    try:
        while not _is_listening(port):
            assert process.poll() is None, (home / "log").read_text()
            time.sleep(0.1)
        yield Ollama(f"http://127.0.0.1:{port}")
    finally:
        process.terminate()
        process.wait(30)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

"""A real Whisper model and a spoken voice note, both made by `.ci/whisper`."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache" / "draftwire-tests") / "whisper"


@dataclass(frozen=True)
class Whisper:
    note: bytes
    """Ogg Opus, as chat apps record it."""
    words: str = "remind me to water the garden tomorrow"

    def config(self):
        """The whole `speech` section."""
        return {"transcribe": {"type": "local", "model": str(ROOT / "model")}}


def is_installed():
    return (ROOT / "ready").exists() and find_spec("faster_whisper") is not None


@pytest.fixture(scope="session")
def whisper():
    if not is_installed():
        give_up = pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up("Whisper is not installed: run .ci/whisper and `uv sync --extra speech`")
    return Whisper((ROOT / "note.ogg").read_bytes())

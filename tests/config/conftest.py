import os
from textwrap import dedent

import pytest

from channels.registry import installed_platforms
from config.loading.loader import load


@pytest.fixture(autouse=True)
def environ(monkeypatch, tmp_path):
    """An empty environment and an empty working folder."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.chdir(tmp_path)
    return os.environ


@pytest.fixture
def load_text(tmp_path):
    def loaded(text, **beside):
        folder = tmp_path / "etc"
        folder.mkdir(exist_ok=True)
        for name, content in {"bot.yaml": text, **beside}.items():
            data = content if isinstance(content, bytes) else dedent(content).encode()
            (folder / {"dotenv": ".env"}.get(name, name)).write_bytes(data)
        return load(folder / "bot.yaml", installed_platforms())

    return loaded

import os
from textwrap import dedent

import pytest

from channels.registry import installed_platforms
from config.loading.loader import load
from config.mistakes import ConfigError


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


@pytest.fixture
def check(load_text):
    """`check(text, said)` expects one mistake that holds `said`, or with None a valid file."""

    def checked(text, said):
        if said is None:
            assert load_text(text).settings
            return
        with pytest.raises(ConfigError) as refused:
            load_text(text)
        [line] = str(refused.value).splitlines()
        assert said in line

    return checked

import asyncio
import os
import signal

import pytest

from channels.registry import installed_platforms
from config.loading.loader import load
from gateway.app import reload
from tests.daemon import until


def text(prompt):
    return f"agents: {{default: {{provider: tour, {prompt}}}}}\nchannels: {{web: }}\n"


class Watcher:
    def __init__(self):
        self.prompts, self.failures, self.task = [], [], None

    def start(self, path):
        self.task = asyncio.create_task(
            reload.watch(load(path, installed_platforms()), self.apply, self.failures.append)
        )

    async def apply(self, loaded):
        prompt = loaded.settings.agents["default"].system_prompt
        if prompt == "unusable":
            raise RuntimeError
        self.prompts.append(prompt)

    async def sees(self, prompt):
        await until(lambda: self.prompts[-1:] == [prompt])


@pytest.fixture
async def watcher(monkeypatch):
    monkeypatch.setattr(reload, "POLL_S", 0.01)
    monkeypatch.setattr(reload, "SETTLE_S", 0.02)
    yield (watcher := Watcher())
    watcher.task.cancel()
    await asyncio.gather(watcher.task, return_exceptions=True)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "draftwire.yaml").write_text(text("system_prompt: first"))
    return path


async def test_a_save_in_place_or_by_rename_is_applied_once(watcher, path):
    watcher.start(path)
    path.write_text(text("system_prompt: in place"))  # before the watcher has first looked
    await watcher.sees("in place")
    path.with_name("draftwire.db").write_text("a neighbour")
    await asyncio.sleep(0.1)
    path.with_name("new").write_text(text("system_prompt: renamed"))
    path.with_name("new").replace(path)
    await watcher.sees("renamed")
    assert (watcher.prompts, watcher.failures) == (["in place", "renamed"], [])


async def test_a_config_map_is_swapped(watcher, tmp_path):
    def publish(version):
        (tmp_path / version).mkdir()
        (tmp_path / version / "draftwire.yaml").write_text(text(f"system_prompt: {version}"))
        (tmp_path / "..tmp").symlink_to(version)
        (tmp_path / "..tmp").replace(tmp_path / "..data")

    publish("v1")
    (tmp_path / "draftwire.yaml").symlink_to("..data/draftwire.yaml")
    watcher.start(tmp_path / "draftwire.yaml")
    for version in ("v2", "v3"):
        publish(version)
        await watcher.sees(version)


async def test_sighup_reloads_an_unchanged_file(watcher, path):
    watcher.start(path)
    await asyncio.sleep(0)
    os.kill(os.getpid(), signal.SIGHUP)
    await watcher.sees("first")


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (text("system_promt: x"), "draftwire.yaml:1: agents.default.system_promt"),
        ("", "empty"),
        (text("system_prompt: x").splitlines()[0], "half written"),
        (text("system_prompt: unusable"), "could not be applied"),
    ],
)
async def test_a_bad_file_is_reported_once_and_the_next_save_is_applied(watcher, path, broken, cause):
    watcher.start(path)
    path.write_text(broken)
    await until(lambda: watcher.failures)
    await asyncio.sleep(0.1)
    path.write_text(text("system_prompt: mended"))
    await watcher.sees("mended")
    assert watcher.prompts == ["mended"]
    assert [cause in failure for failure in watcher.failures] == [True]


@pytest.mark.parametrize(
    ("prompt", "file", "content"),
    [("system_prompt_file: prompt.md", "prompt.md", "{}"), ("system_prompt: ${WATCHED}", ".env", "WATCHED={}")],
)
async def test_files_that_the_yaml_needs_are_watched_before_they_exist(watcher, path, prompt, file, content):
    watcher.start(path)
    path.write_text(text(prompt))
    await until(lambda: watcher.failures)
    for version in ("one", "another"):
        path.with_name(file).write_text(content.format(version))
        await watcher.sees(version)

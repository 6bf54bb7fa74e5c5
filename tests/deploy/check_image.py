"""The built image under `buildah run`, with its own user, command and variables. `.ci/image` runs this.

buildah has no read-only root, so the temporary folders are mounted read-only and the user can write nowhere else.
The container shares the host's network, where the fakes are.
"""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.conftest import only
from tests.daemon import free_port, until
from tests.deploy.visitor import answers, drafts, status_of
from tests.fakes.model import Answer, prose, words
from tests.gateway.readiness import reported

BUILT = Path(os.environ["DRAFTWIRE_TEST_IMAGE"])
IMAGE = json.loads((BUILT / "image.json").read_text())["Docker"]["config"]
BUILDAH = ("buildah", "--root", BUILT / "root", "--runroot", BUILT / "run", "--storage-driver", "vfs")


class Container:
    def __init__(self, home):
        self.home, self.port, self.process = home, free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"
        self._options = ["--isolation=chroot"]
        for path in ("/tmp", "/var/tmp", "/run/lock"):
            self.mount(path, "ro")
        # An engine gives a new volume the owner of the image's folder.
        (volume,) = IMAGE["Volumes"]
        owner = (BUILT / "rootfs" / volume.lstrip("/")).stat()
        os.chown(self.mount(volume, "rw"), owner.st_uid, owner.st_gid)

    @property
    def log(self):
        return (self.home / "log").read_text()

    @property
    def daemon(self):
        """The process that the image's command started."""
        return next(each for each in psutil.Process(self.process.pid).children(True) if each.name() == "draftwire")

    def mount(self, path, mode):
        (folder := self.home / path.lstrip("/")).mkdir(0o755, parents=True)
        self._options.append(f"--volume={folder}:{path}:{mode}")
        return folder

    async def start(self, **variables):
        self._options += [f"--env={name}={value}" for name, value in variables.items()]
        self.process = await self.run(*IMAGE["Entrypoint"], *IMAGE["Cmd"])
        await answers(f"{self.url}/readyz")

    async def healthy(self):
        return await (await self.run(*IMAGE["Healthcheck"]["Test"][1:])).wait() == 0

    async def run(self, *command):
        with (self.home / "log").open("a") as log:
            arguments = (*BUILDAH, "run", *self._options, "under-test", "--", *command)
            return await asyncio.create_subprocess_exec(*arguments, stdout=log, stderr=log)


@pytest.fixture
async def container(tmp_path):
    yield (container := Container(tmp_path))
    if container.process and container.process.returncode is None:
        with suppress(StopIteration):
            container.daemon.kill()
        await container.process.wait()
    print(container.log)


async def test_its_user_can_write_to_the_volume_alone(container):
    search = r"find / \( -regex '/proc\|/sys\|/dev' -o ! -readable \) -prune -o -type d -writable -print"
    await (await container.run("sh", "-c", search)).wait()
    assert container.log.splitlines() == ["/data"]


def test_its_code_is_compiled():
    for package in ("app/lib/*/site-packages/gateway", "app/lib/*/site-packages/aiohttp", "usr/lib/python3*/asyncio"):
        assert list((BUILT / "rootfs").glob(f"{package}/__pycache__/__init__.*.pyc"))


async def test_with_no_file_and_no_token_it_serves_health_but_no_chat(container):
    await container.start(DRAFTWIRE_PORT=container.port)
    assert f"http://0.0.0.0:{container.port}" in container.log
    assert await container.healthy()
    assert await status_of(container.url) == 403


async def test_with_a_token_it_streams_the_tour(container):
    await container.start(DRAFTWIRE_PORT=container.port, DRAFTWIRE_TOKEN="the-tests-own-token")
    assert await status_of(container.url) == 401
    assert len(set(await drafts(container.url, "to start from", Authorization="Bearer tests-own-token"))) > 3
    assert (container.home / "data/draftwire.db").exists()


async def test_a_mounted_secret_wins_over_the_default_store(container):
    (container.mount("/mnt", "ro") / "url").write_text("sqlite:////data/other.db\n")
    await container.start(DRAFTWIRE_PORT=container.port, DRAFTWIRE_STORAGE_URL_FILE="/mnt/url")
    assert [path.name for path in container.home.glob("data/*.db")] == ["other.db"]


@only("telegram")
async def test_with_a_file_it_answers_reloads_finishes_on_sigterm_and_remembers(container, platform, model):
    folder = container.mount("/config", "ro")

    def save(prompt):
        container.config = {
            "server": {"port": container.port, "token": "a-token-0123456789"},
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main", "system_prompt": prompt}},
            "channels": {"bot": platform.config() | {"allow_from": ["*"]}},
        }
        (folder / "saving").write_text(json.dumps(container.config))
        (folder / "saving").replace(folder / "draftwire.yaml")

    save("Be brief.")
    await container.start()
    assert await container.healthy()
    save("Be thorough.")
    await until(lambda: reported(container, "config_applied_at"))

    deltas = [*prose(20), go_on := asyncio.Event(), *prose(20, first=20)]
    model.script.append(Answer(deltas))
    await platform.say("first question")
    await until(platform.text)
    container.daemon.terminate()
    await answers(f"{container.url}/readyz", 503)
    go_on.set()
    assert await container.process.wait() == 0
    assert words(platform.text()) == words(deltas)
    assert "Be thorough." in str(model.requests[0])

    await container.start()
    await platform.say("second question")
    await until(lambda: platform.text().endswith("ok"))
    assert "first question" in str(model.requests[1])

"""Files into and out of the folder that an ACP agent works in."""

import os
import subprocess
import sys

import pytest

from channels.files import File
from channels.inbound import Deletion
from gateway.store.upkeep import prune
from gateway.tools.errors import ToolError
from gateway.tools.working_folder.changes import changes_in
from gateway.tools.working_folder.files import UPLOADS, read_named, save_upload
from gateway.tools.working_folder.uploads import sweep_uploads
from tests.conftest import only
from tests.daemon import until
from tests.fakes import acp_agent
from tests.gateway.desk import DM, ROOM
from tests.gateway.test_accounting import draftwire

KEY = "k3y-0f-the-agent"


def git(folder, *arguments):
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@b.c", *arguments], cwd=folder, check=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside.txt").write_text("private\n")
    (folder := tmp_path / "repo").mkdir()
    (folder / "my notes.txt").write_text("one\n")
    (folder / "gone.txt").write_text("old\n")
    (folder / ".gitignore").write_text("received\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(folder, *arguments)
    return folder


@pytest.fixture
def agent(folder):
    program = {"command": sys.executable, "args": ["-I", "-S", acp_agent.__file__]}
    return {"type": "acp", "cwd": str(folder), "env": {"AGENT_KEY": KEY}} | program


@only("telegram", "slack")
async def test_get_and_diff_reach_the_chat_without_secrets(meet, agent, folder, platform):
    chat = await meet(agent)
    (folder / "my notes.txt").write_text(f"two {KEY}\n")
    await platform.say("!diff")
    await chat.sees("+two")
    assert "-one" in platform.text() and KEY not in platform.text()
    await platform.say("!get my notes.txt")
    await until(lambda: any(shown.file for shown in platform.messages()))
    name, _, content = next(shown.file for shown in platform.messages() if shown.file)
    assert name == "my notes.txt" and content.startswith(b"two ") and KEY.encode() not in content


async def test_files_go_in_and_come_out_only_for_those_who_may_use_the_agent(open_desk, agent, folder):
    people = {"type": "telegram", "token": "1:a", "allow_from": ["1", "2"], "agent": "coder"}
    desk = await open_desk(people, agents={"coder": agent | {"allow_from": ["1"]}})
    content = bytes(range(256))
    await desk.ask("look", files=[desk.file("core.bin", content, "application/octet-stream")])
    [saved] = (folder / UPLOADS).glob("*-core.bin")
    assert saved.read_bytes() == content and f"{UPLOADS}/{saved.name}" in (folder / "received").read_text()
    assert await desk.ask("/diff") == "Nothing has changed since the last commit."

    (folder / "long.txt").write_text("a line\n" * 1000)
    assert await desk.ask("/diff") == "[changes.diff]"
    for command in ("/diff", "/get long.txt"):
        await desk.ask(command, ROOM, user="2")
    assert desk.shown(ROOM) and not desk.channel.files(ROOM)


async def test_an_upload_lasts_as_long_as_its_turn(open_desk, agent, folder):
    async def left():
        assert not await sweep_uploads(desk.services.database, desk.services.settings)
        return sorted(path.name[13:] for path in (folder / UPLOADS).glob("*-*"))

    people = {"type": "telegram", "token": "1:a", "allow_from": ["1"], "agent": "coder"}
    desk = await open_desk(people, agents={"coder": agent})
    first = await desk.say("look", files=[desk.file("a.txt", b"a")])
    await desk.idle()
    await desk.ask("look", files=[desk.file("b.txt", b"b")])
    await desk.ask("/retry")
    await prune(desk.services.database, None)
    assert await left() == ["a.txt", "b.txt"]
    await desk.intake.receive(Deletion(DM, (first,)))
    await desk.idle()
    assert await left() == ["b.txt"]
    await prune(desk.services.database, 1e-9)
    assert await left() == []


@only("telegram")
async def test_forget_deletes_a_persons_uploads(meet, agent, folder, platform):
    chat = await meet(agent)
    await platform.say("look", file=("a.txt", "text/plain", b"a"))
    await chat.finished()
    [saved] = (folder / UPLOADS).glob("*-a.txt")
    await draftwire(chat.daemon, "forget", "--channel", "bot", "--user", platform.user_id(1), "--yes")
    assert not saved.exists()


def test_the_repositorys_own_secrets_stay_in_it(folder):
    password, token, body = "correct-horse-9", "ghp_" + "a1B2" * 9, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 3
    (folder / "api").mkdir()
    withheld = (".env", "api/.env.local", "api/prod.env", ".npmrc", "id_ed25519")
    for name in withheld:
        (folder / name).write_text(f"DB_PASSWORD={password}\nPIN=4711\n")
    (folder / "alias").symlink_to(".env")
    for name in (*withheld, "alias"):
        with pytest.raises(ToolError, match="no such file"):
            read_named(folder, name)
    (folder / ".env.example").write_text("DB_PASSWORD=\n")
    key = f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----"
    (folder / "run.log").write_text(f"sk_buff_head_initialise {password} {token}\n{key}\n")
    assert read_named(folder, ".env.example").content == b"DB_PASSWORD=\n"
    for sent in (read_named(folder, "run.log").content.decode(), changes_in(folder).diff.decode()):
        assert "sk_buff_head_initialise [redacted] [redacted]" in sent and "MIIE" not in sent and "4711" not in sent


def test_nothing_outside_the_folder_is_read(folder, tmp_path):
    outside = tmp_path / "outside.txt"
    (folder / "soft").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "hard").hardlink_to(outside)
    (folder / "within").symlink_to("gone.txt")
    os.mkfifo(folder / "pipe")
    upload = save_upload(folder, File("a.txt", b"theirs"))
    for path in ("../outside.txt", str(outside), "soft", "up/outside.txt", "hard", "pipe", ".", ".git/config", upload):
        with pytest.raises(ToolError, match="no such file"):
            read_named(folder, path)
    assert read_named(folder, "within").content == read_named(folder, str(folder / "gone.txt")).content == b"old\n"
    assert changes_in(folder) == (b"", 4)


def test_an_upload_follows_no_link_and_old_ones_are_deleted(folder, tmp_path):
    (folder / UPLOADS).symlink_to(tmp_path)
    with pytest.raises(OSError, match=r"directory|symbolic"):
        save_upload(folder, File("a.txt", b"a"))
    (folder / UPLOADS).unlink()
    old = folder / save_upload(folder, File("../../a.txt", b"a"))
    os.utime(old, (0, 0))
    assert (folder / save_upload(folder, File("b.txt", b"b"))).parent == old.parent and not old.exists()


def test_a_diff_has_new_and_deleted_files_and_runs_nothing_that_the_repository_names(folder, tmp_path):
    for key in ("core.fsmonitor", "diff.external", "filter.f.clean", "diff.f.textconv"):
        git(folder, "config", key, f"touch {tmp_path}/ran; cat")
    (folder / ".git/info/attributes").write_text("* filter=f diff=f\n")
    (folder / "gone.txt").unlink()
    (folder / "my notes.txt").write_text("two\n")
    (folder / "néw.txt").write_text("fresh\n")
    lines = changes_in(folder).diff.decode().splitlines()
    assert {"-old", "-one", "+two", "+++ b/néw.txt", "+fresh"} <= set(lines)
    assert not (tmp_path / "ran").exists()


def test_a_diff_keeps_to_the_folder_and_its_own_repository(folder, tmp_path):
    git(folder, "worktree", "add", "-q", "../linked")
    (part := tmp_path / "linked/part").mkdir()
    (part / "in.txt").write_text("inside\n")
    (tmp_path / "linked/gone.txt").write_text("beside\n")
    diff = changes_in(part).diff
    assert b"+inside" in diff and b"beside" not in diff
    (part / ".git").write_text(f"gitdir: {folder}/.git")
    with pytest.raises(ToolError, match="not in a git repository"):
        changes_in(part)

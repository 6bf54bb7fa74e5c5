"""`draftwire send`, as a process beside the daemon."""

import asyncio
import signal
from asyncio.subprocess import PIPE

import pytest

from gateway.cli.piped import PipedText
from gateway.http.api.limits import MAX_TEXT_CHARS
from tests.conftest import only
from tests.daemon import DRAFTWIRE
from tests.gateway.api.caller import TOKEN

WHERE = ("--channel", "bot", "--chat", "1")


async def start(daemon, *arguments, token=None):
    """With a `token` it is not given the configuration."""
    env = {"DRAFTWIRE_API_URL": daemon.url, "DRAFTWIRE_API_TOKEN": token} if token else {}
    arguments += () if token else ("--config", daemon.path)
    return await asyncio.create_subprocess_exec(DRAFTWIRE, "send", *arguments, env=env, stdin=PIPE, stderr=PIPE)


async def ended(process, input=b""):
    _, errors = await process.communicate(input)
    return process.returncode, errors.decode()


@only("telegram")
async def test_a_pipe_is_one_live_message_through_a_restart(platform, serve):
    scene, _ = await serve(api={"max_silence_s": 3})
    process = await start(scene.daemon, *WHERE, "--code")
    process.stdin.write(b"\x1b[32mcc *.c\x1b[0m\r\n10%\r")
    first = await scene.sees("cc *.c\n10%")
    await scene.sends_recorded()
    await scene.daemon.kill()
    process.stdin.write(b"100%\n")
    await scene.daemon.start(platform)
    await scene.sees("cc *.c\n100%")
    await asyncio.sleep(3.5)
    assert await ended(process, "done ✓\n".encode()) == (0, "")
    assert [(shown.id, shown.text) for shown in platform.messages()] == [(first.id, "cc *.c\n100%\ndone ✓")]


@only("telegram")
async def test_the_exit_code_tells_the_outcome(platform, model, serve, tmp_path):
    scene, _ = await serve()
    daemon = scene.daemon
    (notes := tmp_path / "notes.txt").write_text("the disk is full")
    assert await ended(await start(daemon, *WHERE, "--prompt", "--file", notes, token=TOKEN), b"Why?") == (0, "")
    assert platform.text() == "ok" and "the disk is full" in str(model.requests[-1])
    assert await ended(await start(daemon, *WHERE, token=TOKEN)) == (2, "draftwire: there is nothing to send\n")

    process = await start(daemon, *WHERE, token=TOKEN)
    process.stdin.write(b"half way\n")
    await scene.sees("half way")
    process.send_signal(signal.SIGTERM)
    assert await process.wait() == 143

    platform.fail("send", "blocked", times=99)
    code, errors = await ended(await start(daemon, *WHERE, "hello", token=TOKEN))
    assert code == 1 and "blocked" in errors
    await daemon.kill()
    code, errors = await ended(await start(daemon, *WHERE, "hello", "--timeout", "0", token=TOKEN))
    assert code == 3 and "cannot reach" in errors


def test_endless_input_keeps_its_beginning_and_its_end():
    piped = PipedText()
    for number in range(1000):
        piped.add(f"line {number} {'x' * 1000}\n")
    for _ in range(20):
        piped.add("y" * 15_000)
    piped.add("\nfailed")
    assert piped.text.startswith("line 0 ") and piped.text.endswith("y\nfailed") and len(piped.text) <= MAX_TEXT_CHARS
    assert "characters left out" in piped.text


@pytest.mark.parametrize("text", ["€5", "Größe: 5 € für das Café,\nund schön wäre es außerdem."])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_file_gives_the_same_text_however_it_was_saved(tmp_path, text, encoding):
    (path := tmp_path / "log").write_text(text, encoding=encoding, newline="\r\n")
    piped = PipedText()
    with path.open("rb") as file:
        piped.read_all(file.fileno())
    assert piped.text == text


def test_input_in_another_encoding_is_named(tmp_path):
    (path := tmp_path / "log").write_text("Größe", encoding="latin-1")
    piped = PipedText()
    with path.open("rb") as file:
        piped.read_all(file.fileno())
    assert "not all UTF-8" in next(piped.warnings())

import asyncio
import subprocess
import sys
from io import BytesIO

import psutil
import pytest
from PIL import Image

from channels.files import File
from gateway.byte_budget import WORKER_BYTES, ByteBudget
from gateway.readers.reading import ReadRequest, Unreadable
from gateway.readers.workers import Workers
from tests.daemon import until

READER = """
import os, time
from gateway.readers.reading import Reading
from gateway.readers.serving import serve

def read(request):
    print("what a library prints", flush=True)
    match request.file.name:
        case "slow":
            open(request.file.content, "w").write(str(os.getpid()))
            time.sleep(600)
        case "hungry":
            return Reading(str(len(bytearray(int(request.file.content)))))
        case "crash":
            os.abort()
        case "environment":
            return Reading(repr(os.environ))
    return Reading(str(os.getpid()))

serve(read)
"""


@pytest.fixture
async def workers(tmp_path, monkeypatch):
    (tmp_path / "scripted_reader.py").write_text(READER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    workers = Workers("scripted_reader", ByteBudget(WORKER_BYTES), idle_s=600)
    yield workers
    await workers.close()


async def ask(workers, name, content=b"", timeout_s=60, person="ann"):
    return (await workers.read(ReadRequest(File(name, content), 100, True), timeout_s, person)).text


async def test_a_process_is_reused_and_ends_when_idle(workers):
    pid = await ask(workers, "a")
    workers._idle_s = 0.01
    assert await ask(workers, "b") == pid
    await until(lambda: not psutil.pid_exists(int(pid)))
    assert await ask(workers, "c") != pid


async def test_files_on_their_way_start_one_process_which_then_reads_them(workers):
    await asyncio.gather(*(workers.prepare() for _ in range(5)))
    [process] = workers._running
    assert await ask(workers, "a") == str(process.pid)


async def test_many_files_at_once_share_the_processes(workers):
    pids = set(await asyncio.gather(*(ask(workers, "a", bytes(1_000_000), person=str(n)) for n in range(10))))
    assert len(pids) == 2
    await workers.close()
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


async def test_slow_files_hold_up_nobody_else_and_cancelling_ends_its_process(workers, tmp_path):
    mark = tmp_path / "pid"
    slow = asyncio.create_task(ask(workers, "slow", bytes(mark)))
    pid = await until(lambda: mark.exists() and mark.read_text())
    second = asyncio.create_task(ask(workers, "slow", bytes(tmp_path / "second")))
    await asyncio.sleep(0)
    assert await ask(workers, "other", person="bob") != pid
    second.cancel()
    slow.cancel()
    await until(lambda: not psutil.pid_exists(int(pid)))


async def test_a_timeout_or_a_crash_costs_one_file(workers, tmp_path):
    with pytest.raises(Unreadable, match="slow took too long"):
        await ask(workers, "slow", bytes(tmp_path / "pid"), timeout_s=0.2)
    with pytest.raises(Unreadable, match="crash could not be read"):
        await ask(workers, "crash")
    assert await ask(workers, "a")


async def test_a_process_gets_no_secrets(workers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-parsers")
    environment = await ask(workers, "environment")
    assert "PYTHONPATH" in environment
    assert "sk-not-for-parsers" not in environment


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_file_gets_all_of_the_memory_if_it_needs_it_and_no_more(workers):
    size = str(WORKER_BYTES * 3 // 4)
    assert await ask(workers, "hungry", size.encode()) == size
    with pytest.raises(Unreadable, match="The limit is 270 MB"):
        await ask(workers, "hungry", str(WORKER_BYTES).encode())
    assert await ask(workers, "a")


async def test_an_image_with_the_most_pixels_fits_the_memory(read_with):
    Image.new("LA", (7200, 7200)).save(buffer := BytesIO(), "PNG", compress_level=1)
    (image,) = (await read_with()("huge.png", buffer.getvalue())).images
    assert Image.open(BytesIO(image.content)).size == (1568, 1568)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(("mode", "lossless"), [("RGB", False), ("RGB", True), ("RGBA", False)])
async def test_a_webp_that_needs_too_much_memory_is_not_called_damaged(read_with, mode, lossless):
    Image.new(mode, (6000, 4000)).save(buffer := BytesIO(), "WEBP", lossless=lossless, method=0, quality=0)
    with pytest.raises(Unreadable, match="The limit is 270 MB"):
        await read_with()("huge.webp", buffer.getvalue())


def test_the_gateway_itself_imports_no_parser():
    code = "import sys, gateway.readers.readers; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not imported & {"PIL", "pypdfium2", "anydoc", "lxml", "chardet", "numpy"}

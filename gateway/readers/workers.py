"""The gateway's side of the processes that read files. `serving` is the other side.

A request is a line of JSON and then the file's bytes. A response is a line of JSON and then each image's bytes.
A parser may be led astray by the file that it reads, so nothing that comes back is unpickled or is unbounded.
"""

import asyncio
import json
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from fnmatch import fnmatchcase
from itertools import chain

from channels.files import File
from config.language import Translated, current_language, joined, tr
from gateway.byte_budget import MB, ByteBudget
from gateway.readers.reading import Reading, ReadRequest, Unreadable

MAX_RESPONSE_BYTES = 32_000_000
CHUNK_BYTES = 2**18
_VARIABLES = ("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
"""What Python needs in order to start. The rest of the gateway's environment holds its secrets."""


class Workers:
    """The processes that run one module. Each starts when it is needed and ends when it has been idle.

    A reading gets half of the workers' memory, so two run at a time and one person never has both. What a file will
    need is not known beforehand, so a reading that fails is tried once more, alone and with all of that memory.
    """

    def __init__(
        self, module: str, memory: ByteBudget | None, *, idle_s: float, variables: tuple[str, ...] = ()
    ) -> None:
        """Without `memory` there is one process, which has no limit."""
        self._module = module
        self._idle_s = idle_s
        self._variables = (*_VARIABLES, *variables)
        self._memory = memory or ByteBudget(1)
        self._allowances = (memory.largest // 2, memory.largest) if memory else (None,)
        self._running: set[Process] = set()
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Task[object]] = set()
        self._starting = asyncio.Lock()

    async def prepare(self, *imports: str) -> None:
        """Unless there is a process, starts one that imports these modules while a file is still on its way."""
        async with self._starting:
            if not self._running:
                # The reading will try again, and report the failure.
                with suppress(OSError):
                    self._keep_idle(await self._start(*imports))

    async def read(self, request: ReadRequest, timeout_s: float, person: str = "", **options: str | None) -> Reading:
        """Raises `Unreadable`. The time runs only while a process works on the file."""
        name, left_s = request.file.name, timeout_s
        for max_bytes in self._allowances:
            async with self._memory.hold(max_bytes or 1, person):
                began_at = time.monotonic()
                try:
                    async with asyncio.timeout(left_s):
                        outcome = await self._read_in_process(request, left_s, max_bytes, options)
                except TimeoutError:
                    raise Unreadable(
                        tr("{name} took too long to read: the limit is {seconds:g} s.", name=name, seconds=timeout_s),
                        "timed out",
                    ) from None
                except (EOFError, ConnectionError, ValueError) as error:
                    cause = f"the reader's process ended, perhaps for lack of memory ({type(error).__name__})"
                    outcome = Unreadable(_why_it_ended(name, max_bytes), cause)
                except OSError as error:
                    raise Unreadable(
                        tr("{name} could not be read just now. Please send it again.", name=name), str(error)
                    ) from None
                left_s -= time.monotonic() - began_at
            if isinstance(outcome, Reading):
                return outcome
            # A refusal has no cause. Any fault may be a lack of memory, which libraries report in every way.
            if not outcome.cause:
                break
        assert isinstance(outcome, Unreadable)
        raise outcome

    @asynccontextmanager
    async def lend_place(self, person: str) -> AsyncIterator[None]:
        """Gives one reading's memory to a process of another kind, out of this person's share."""
        async with self._memory.hold(self._allowances[0] or 1, person):
            self.limit_to(1)
            yield

    def limit_to(self, count: int) -> None:
        """Ends only idle processes."""
        while len(self._running) > count and self._idle:
            self._end(next(iter(self._idle)))

    async def close(self) -> None:
        for process in list(self._running):
            self._end(process)
        await asyncio.gather(*self._ending)

    async def _read_in_process(
        self, request: ReadRequest, timeout_s: float, max_bytes: int | None, options: dict[str, str | None]
    ) -> Reading | Unreadable:
        is_alone = max_bytes == self._memory.largest
        if is_alone:
            # An idle process keeps much of the memory that it has used.
            self.limit_to(0)
        async with self._starting:
            process = self._take_idle() or await self._start()
        try:
            await _send(process, request, timeout_s, max_bytes, options)
            outcome = await _receive(process)
        except BaseException:
            # Killing is the only way to interrupt a parser, on a timeout and on /stop alike.
            self._end(process)
            raise
        if is_alone:
            self._end(process)
        else:
            self._keep_idle(process)
        return outcome

    def _keep_idle(self, process: Process) -> None:
        self._idle[process] = asyncio.get_running_loop().call_later(self._idle_s, self._end, process)

    def _take_idle(self) -> Process | None:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
            self._end(process)
        return None

    async def _start(self, *imports: str) -> Process:
        env = {key: value for key, value in os.environ.items() if any(fnmatchcase(key, v) for v in self._variables)}
        # -P keeps the working directory, where the owner may have a folder named `config`, off the import path.
        command = (sys.executable, "-P", "-m", self._module, *imports)
        # What libraries print may quote the file, so it stays out of the log. The new session is deaf to Ctrl-C.
        process = await asyncio.create_subprocess_exec(
            *command, env=env, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, limit=MAX_RESPONSE_BYTES, start_new_session=True
        )
        self._running.add(process)
        return process

    def _end(self, process: Process) -> None:
        self._running.discard(process)
        if timer := self._idle.pop(process, None):
            timer.cancel()
        with suppress(ProcessLookupError):
            process.kill()
        assert process.stdin
        process.stdin.close()
        task: asyncio.Task[object] = asyncio.create_task(process.wait())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)


def _why_it_ended(name: str, max_bytes: int | None) -> str:
    why = tr("{name} could not be read: it is damaged or needs too much memory.", name=name)
    return joined(" ", [why, tr("The limit is {limit} MB.", limit=max_bytes // MB)]) if max_bytes else why


async def _send(
    process: Process, request: ReadRequest, timeout_s: float, max_bytes: int | None, options: dict[str, str | None]
) -> None:
    assert process.stdin
    file = request.file
    header = {
        "name": file.name,
        "kind": file.media_type,
        "size": len(file.content),
        "max_chars": request.max_chars,
        "takes_images": request.takes_images,
        "timeout_s": timeout_s,
        "max_bytes": max_bytes,
        "language": asdict(current_language()),
        "options": options,
    }
    # Written in chunks, the file is never copied whole into the pipe's buffer.
    chunks = (file.content[start : start + CHUNK_BYTES] for start in range(0, len(file.content), CHUNK_BYTES))
    for chunk in chain([json.dumps(header).encode() + b"\n"], chunks):
        if process.stdin.is_closing():
            raise BrokenPipeError
        process.stdin.write(chunk)
        await process.stdin.drain()


async def _receive(process: Process) -> Reading | Unreadable:
    assert process.stdout
    if not (line := await process.stdout.readline()):
        raise EOFError
    header = json.loads(line)
    if "unreadable" in header:
        return Unreadable(Translated.of(*header["unreadable"]), header["cause"])
    if sum(size for _, _, size in header["images"]) > MAX_RESPONSE_BYTES:
        raise ValueError("the images are too large")
    images = [File(name, await process.stdout.readexactly(size), kind) for name, kind, size in header["images"]]
    return Reading(header["text"], tuple(images), tuple(Translated.of(*note) for note in header["notes"]))

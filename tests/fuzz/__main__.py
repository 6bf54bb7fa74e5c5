"""Fuzzes the parsers: `uv run --group fuzz python -m tests.fuzz [names] --seconds 60`."""

import argparse
import hashlib
import logging
import multiprocessing
import os
import random
import sys
import time
import traceback
from importlib.util import find_spec
from pathlib import Path

import structlog

from tests.fuzz.targets import TARGETS, checking, load

ROOT = Path(__file__).parents[2]
MAX_INPUT_BYTES = 20_000
MAX_CPU_S = 5.0
"""For one input, in code that runs several times slower because its coverage is measured."""


class Search:
    """Goes on after a finding, and keeps the shortest input for each place that failed."""

    def __init__(self, name, check, seconds, folder):
        self._name, self._check, self._seconds, self._folder = name, check, seconds, folder
        self._began, self._executions, self._slowest_s = time.process_time(), 0, 0.0
        self._findings = {}

    def run(self, data):
        if not data:  # libFuzzer always tries this first, and it has none of the shape that the seeds have.
            return
        began = time.process_time()
        try:
            self._check(data)
            assert time.process_time() - began < MAX_CPU_S, "the input took too long"
        except Exception as error:
            self._keep(data, error)
        self._executions += 1
        self._slowest_s = max(self._slowest_s, time.process_time() - began)
        if time.process_time() - self._began > self._seconds:
            self._end()

    def _keep(self, data, error):
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        frame = [frame for frame in ours if Path(frame.filename).is_relative_to(ROOT)][-1]
        place = f"{type(error).__name__} at {Path(frame.filename).relative_to(ROOT)}:{frame.lineno}"
        path = self._folder / f"finding-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
        if place not in self._findings or len(data) < path.stat().st_size:
            self._findings[place] = path
            path.write_bytes(data)

    def _end(self):
        print(
            f"{self._name}: {self._executions:,} executions in {time.process_time() - self._began:.0f} s of CPU time, "
            f"the slowest in {self._slowest_s:.2f} s, with {len(self._findings)} findings",
            *(f"  {place}: {path}" for place, path in self._findings.items()),
            sep="\n",
            flush=True,
        )
        os._exit(bool(self._findings))  # libFuzzer never returns, and would take an exception for a crash.


def _others(code):
    """atheris takes a whole top-level package unless it is given the name of each module to leave out."""
    paths = [path for name in code for path in (ROOT / name.partition(".")[0]).rglob("*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths}
    return [module for module in modules if not module.startswith(code)]


def fuzz(name, seconds, folder):
    import atheris

    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    with atheris.instrument_imports(include=TARGETS[name], exclude=_others(TARGETS[name])):
        target = load(name)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)

    def mutate(data, max_size, seed):
        mutated = target.mutate(data, random.Random(seed))
        return mutated if len(mutated) <= max_size else data

    options = [f"-max_len={MAX_INPUT_BYTES}", "-timeout=120", f"-artifact_prefix={folder}/", str(corpus)]
    with checking(target) as check:
        atheris.Setup([name, *options], Search(name, check, seconds, folder).run, custom_mutator=mutate)
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TARGETS)}; all of them by default")
    parser.add_argument("--seconds", type=float, default=60, help="the CPU time for each target")
    parser.add_argument("--folder", type=Path, default=ROOT / ".fuzz", help="keeps inputs, findings and logs")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="runs one target on this input alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(TARGETS)}")
    if arguments.replay:
        if len(arguments.names) != 1:
            parser.error("--replay needs the name of one target")
        with checking(load(arguments.names[0])) as check:
            check(arguments.replay.read_bytes())
        return 0
    failed = False
    for name in arguments.names or TARGETS:
        # atheris can be set up only once in a process.
        folder = arguments.folder / name
        process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, arguments.seconds, folder))
        process.start()
        process.join()
        if process.exitcode:
            failed = True
            print(f"{name} failed. Its log is {folder / 'log'}", flush=True)
    return int(failed)


if __name__ == "__main__":
    if not find_spec("atheris") and "--replay" not in sys.argv:
        sys.exit("atheris is not installed. Use `uv run --group fuzz python -m tests.fuzz`.")
    sys.exit(main())

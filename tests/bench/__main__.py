"""Draftwire's speed, and how its cost grows with load, on simulated platforms. Exits with 1 if a target is missed."""

import argparse
import resource
import sys
import time
import traceback

import uvloop

from tests.bench import (
    activity,
    awkward,
    commands,
    crowd,
    features,
    forgetting,
    history,
    knowledge,
    latency,
    length,
    limits,
    long_chat,
    memory,
    overload,
    replacing,
    schedules,
)

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        latency,
        features,
        commands,
        length,
        limits,
        awkward,
        history,
        long_chat,
        forgetting,
        crowd,
        memory,
        overload,
        replacing,
        schedules,
        knowledge,
        activity,
    )
}


async def run(name, quick):
    """Prints the figures as they come, and gives the number of misses."""
    module, began_at, misses = BENCHMARKS[name], time.monotonic(), 0
    print(f"{name}: {module.__doc__.splitlines()[0]}", flush=True)
    try:
        async for figure in module.measure(quick):
            print(figure, flush=True)
            misses += figure.missed
    except Exception:
        traceback.print_exc()
        misses += 1
    print(f"  ({time.monotonic() - began_at:.0f} s)\n", flush=True)
    return misses


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; the default is all")
    parser.add_argument("--quick", action="store_true", help="small sizes: about five minutes, and no figures to quote")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark named {unknown[0]}; there are {', '.join(BENCHMARKS)}")
    # A thousand replies hold some thousands of sockets, and the daemon inherits this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192 if hard < 0 else min(8192, hard)), hard))
    misses = sum(uvloop.run(run(name, arguments.quick)) for name in arguments.names or BENCHMARKS)
    print(f"Targets missed: {misses}" if misses else "Every target is met.")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())

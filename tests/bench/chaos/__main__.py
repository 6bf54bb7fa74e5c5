"""Kills the real process at random while platforms and the model fail, then judges what the chats show.

The seed fixes the odds. What is asked, and where a kill or a fault lands, also depends on the machine's timing.
"""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from tests.bench.chaos.run import CAP_MB, Chaos
from tests.real.postgres import Postgres


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.chaos", description=__doc__)
    parser.add_argument("--replies", type=int, default=1000, help="at least this many")
    parser.add_argument("--kills", type=int, default=50, help="at least this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true", help="use a real PostgreSQL server in place of SQLite")
    parser.add_argument("--cap-mb", type=int, default=CAP_MB, help="for the daemon with its child processes")
    options, home = parser.parse_args(), Path(tempfile.mkdtemp(prefix="draftwire-chaos-"))
    # Otherwise the MCP server's SDK turns on a log of every request.
    logging.basicConfig(level=logging.WARNING)

    def run(url):
        return asyncio.run(Chaos(home, url, options.replies, options.kills, options.seed, options.cap_mb).run())

    if options.postgres:
        with Postgres() as server:
            report = run(server.create_database())
    else:
        report = run(f"sqlite:///{home}/store.db")
    print(report)
    if report.violations.total():
        sys.exit(f"A guarantee was broken. The gateway's log and the platforms' calls are in {home}.")
    shutil.rmtree(home)


if __name__ == "__main__":
    main()

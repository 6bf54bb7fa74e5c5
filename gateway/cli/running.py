"""`draftwire run`, `doctor` and `copy-store`, which connect to the real services."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse, start_log

if TYPE_CHECKING:
    from config.schema.root import Settings


def run(config: Config = None) -> None:
    """Run the gateway. With no file it takes its channels and model from the usual variables."""
    from gateway.app.reload import survive_hangups

    survive_hangups()
    loaded = load_or_exit(config)
    start_log(loaded)
    from gateway.app import daemon
    from gateway.freed_memory import return_freed_memory

    return_freed_memory()
    sys.exit(daemon.run(loaded))


def doctor(
    config: Config = None,
    live: Annotated[
        str | None,
        typer.Option(metavar="CHANNEL:CHAT", help="Instead, write sample messages in this chat and delete them."),
    ] = None,
) -> None:
    """Try each token, model, tool source and the store. Exits 1 if one fails."""
    loaded = load_or_exit(config)
    start_log(loaded, quiet=True)
    if live is not None:
        raise typer.Exit(0 if _check_live(loaded.settings, live) else 1)
    import asyncio

    from config.redaction import redact_error
    from gateway.app.doctor import examine

    for note in loaded.notes:
        print(note)
    for warning in loaded.warnings:
        print(f"warning  {warning}")
    report = asyncio.run(examine(loaded.settings))
    for part, findings in report.items():
        for level, message in findings:
            print(redact_error(f"{level:<8} {part}: {message}"))
    if any(finding.level == "error" for findings in report.values() for finding in findings):
        raise typer.Exit(1)


def _check_live(settings: "Settings", target: str) -> bool:
    import asyncio
    import logging

    import structlog

    from gateway.app.live_check import check_live

    name, _, chat = target.partition(":")
    if name not in settings.channels or not chat:
        refuse(f"draftwire: --live takes CHANNEL:CHAT, where CHANNEL is one of {', '.join(settings.channels)}.")
    if fault := settings.channels[name].address_fault(chat, ""):
        refuse(f"draftwire: the chat of --live {fault[1]}")
    # The report has every error, and the log's lines would name the chat.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    return asyncio.run(check_live(settings, name, chat, lambda line: print(line, flush=True)))


def copy_store(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="The SQLite file.")], config: Config = None
) -> None:
    """Copy a SQLite store into the empty PostgreSQL database that storage.url names."""
    import asyncio

    from gateway.store import copy
    from gateway.store.errors import StoreRefused

    loaded = load_or_exit(config)
    start_log(loaded)
    try:
        rows = asyncio.run(copy.copy_store(f"sqlite:///{source}", loaded.settings.storage.url.get_secret_value()))
    except StoreRefused as error:
        refuse(f"draftwire: {error}")
    print(f"Copied {sum(rows.values())} rows: {', '.join(f'{count} {table}' for table, count in rows.items())}.")

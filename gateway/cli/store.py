"""The commands that work on the store."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse, start_log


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

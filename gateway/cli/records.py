"""What `usage`, `export` and `forget` share: their filters, and opening the store beside a running gateway."""

import io
import os
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gateway.cli.common import load_or_exit, refuse, start_log
from gateway.cli.plain import escaped

if TYPE_CHECKING:
    from gateway.store.database import Database
    from gateway.store.usage import Selection

T = TypeVar("T")
Channel = Annotated[str | None, typer.Option("--channel", metavar="NAME", help="Only this channel.")]
Chat = Annotated[str | None, typer.Option("--chat", metavar="ID", help="Only this chat, with its threads.")]
User = Annotated[str | None, typer.Option("--user", metavar="ID", help="Only this person.")]
Since = Annotated[
    datetime | None, typer.Option("--since", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="From this day (UTC) on.")
]
Until = Annotated[
    datetime | None,
    typer.Option("--until", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Up to and including this day (UTC)."),
]


def selection_of(
    channel: str | None, chat: str | None, user: str | None, since: datetime | None, until: datetime | None
) -> "Selection":
    from gateway.store.counters import DAY_S
    from gateway.store.usage import Selection

    if since and until and since > until:
        refuse("draftwire: --since is later than --until.")
    start = since.replace(tzinfo=UTC).timestamp() if since else None
    end = until.replace(tzinfo=UTC).timestamp() + DAY_S if until else None
    return Selection(channel, chat and chat.strip(), user and user.strip(), start, end)


def on_store(config: Path | None, channel: str | None, work: Callable[["Database", dict[str, str]], Awaitable[T]]) -> T:
    """`work` is also given each bot's channel. It exits if there is no such store or channel."""
    import asyncio

    from gateway.store.errors import StoreRefused
    from gateway.store.offline import open_existing, transact_patiently
    from gateway.store.platform_state import channel_names

    loaded = load_or_exit(config)
    start_log(loaded)
    channels = loaded.settings.channels
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")

    async def run() -> T:
        async with open_existing(loaded.settings.storage.url.get_secret_value()) as database:
            names = await transact_patiently(database, lambda db: channel_names(db, channels), writes=False)
            known = sorted({*channels, *names.values()})
            if channel is not None and channel not in known:
                raise StoreRefused(f"there is no channel {channel!r}. The channels are: {', '.join(known)}.")
            return await work(database, names)

    try:
        return asyncio.run(run())
    except StoreRefused as error:
        refuse(f"draftwire: {escaped(str(error))}")
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again when it flushes at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None

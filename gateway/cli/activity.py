"""`draftwire activity`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway.cli.common import Config, refuse
from gateway.cli.plain import print_csv_row, print_json, print_table
from gateway.cli.records import Channel, Chat, Since, Until, User, on_store, selection_of

if TYPE_CHECKING:
    from gateway.store.database import Database

Row = dict[str, Any]
TABLE_ROWS = 50
BATCH = 1000


def activity(
    format: Annotated[Literal["table", "json", "csv"], typer.Option(help="How the rows are printed.")] = "table",
    channel: Channel = None,
    chat: Chat = None,
    user: User = None,
    outcome: Annotated[str | None, typer.Option(metavar="NAME", help="Only this outcome, such as failed.")] = None,
    cause: Annotated[str | None, typer.Option(metavar="TEXT", help="Only causes that contain this.")] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only the run with this id in the log.")] = None,
    feedback: Annotated[Literal["up", "down"] | None, typer.Option(help="Only answers that got this thumb.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=1, help=f"The most rows. A table has {TABLE_ROWS}.")] = None,
    config: Config = None,
) -> None:
    """List messages, posts and scheduled runs with what became of them, newest first."""
    from typing import get_args

    from gateway.job import Outcome
    from gateway.store.activity import ActivityFilter, described, page_of
    from gateway.store.offline import transact_patiently

    if outcome is not None and outcome not in get_args(Outcome):
        refuse(f"draftwire: --outcome is one of {', '.join(get_args(Outcome))}.")
    search = ActivityFilter(selection_of(channel, chat, user, since, until), outcome, cause, run, feedback)
    most = limit or (TABLE_ROWS if format == "table" else None)

    async def read(database: "Database", names: dict[str, str]) -> list[Row]:
        rows: list[Row] = []
        after = None
        while most is None or len(rows) <= most:
            work = partial(page_of, names=names, search=search, after=after, size=BATCH)
            page, after = await transact_patiently(database, work, writes=False)
            rows += [described(row, names) for row in page]
            if not after:
                break
        return rows

    found = on_store(config, channel, read)
    rows = found[:most]
    if format == "json":
        print_json(rows, indent=2)
    elif format == "csv":
        for cells in [*rows[:1], *(row.values() for row in rows)]:
            print_csv_row(cells)
    elif rows:
        print_table([list(rows[0]), *([str(cell or "") for cell in row.values()] for row in rows)], len(rows[0]))
        if len(found) > len(rows):
            print("There are older entries. Narrow the search, or raise --limit.")
    else:
        print("No entries were found.")

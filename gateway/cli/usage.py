"""`draftwire usage`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway.cli.common import Config
from gateway.cli.plain import print_csv_row, print_json, print_table
from gateway.cli.records import Channel, Chat, Since, Until, User, on_store, selection_of

if TYPE_CHECKING:
    from gateway.store.database import Database

Row = dict[str, Any]
_KEYS = {
    "user": ("channel", "user"),
    "chat": ("channel", "chat"),
    "model": ("provider", "model"),
    "day": ("day",),
    "agent": ("agent",),
}
_SHOWN = ("calls", "input_tokens", "output_tokens")


def usage(
    by: Annotated[
        Literal["user", "chat", "agent", "model", "day"], typer.Option(help="What each row stands for.")
    ] = "day",
    format: Annotated[Literal["table", "json", "csv"], typer.Option(help="How the rows are printed.")] = "table",
    channel: Channel = None,
    chat: Chat = None,
    user: User = None,
    since: Since = None,
    until: Until = None,
    config: Config = None,
) -> None:
    """Report the calls to models, their tokens and their estimated cost."""
    from gateway.store.offline import transact_patiently
    from gateway.store.usage import TOTALS, report

    selection = selection_of(channel, chat, user, since, until)

    async def read(database: "Database", names: dict[str, str]) -> list[Row]:
        return await transact_patiently(database, lambda db: report(db, by, selection), writes=False)

    rows = on_store(config, channel, read)
    if format == "json":
        print_json(rows, indent=2)
    elif format == "csv":
        print_csv_row(columns := (*_KEYS[by], *TOTALS))
        for row in rows:
            print_csv_row(row[column] for column in columns)
    else:
        _print_summary(rows, _KEYS[by])


def _print_summary(rows: list[Row], keys: tuple[str, ...]) -> None:
    if not rows:
        print("No calls were found.")
        return
    total = {name: sum(row[name] or 0 for row in rows) for name in (*_SHOWN, "cost_usd", "unpriced_calls")}
    lines = [[*keys, "calls", "tokens in", "tokens out", "cost (USD)"]]
    lines += [
        [*(row[key] or ("(not recorded)" if key == "agent" else "(forgotten)") for key in keys), *_figures(row)]
        for row in rows
    ]
    print_table([*lines, ["total", *[""] * (len(keys) - 1), *_figures(total)]], text_columns=len(keys))
    if estimated := sum(row["estimated_calls"] for row in rows):
        print(f"Calls whose tokens are estimated, because the server gave no count: {estimated:,}")
    if total["unpriced_calls"]:
        print(f"Calls with an unknown price, which `prices` in the configuration can give: {total['unpriced_calls']:,}")


def _figures(row: Row) -> list[str]:
    cost = row["cost_usd"] or 0
    known = "<0.0001" if 0 < cost < 0.0001 else f"{cost:,.4f}"
    shown = known if not row["unpriced_calls"] else f"{known} + unknown" if cost else "unknown"
    return [*(f"{row[name]:,}" for name in _SHOWN), shown]

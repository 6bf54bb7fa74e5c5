"""`draftwire export` and `draftwire forget`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gateway.cli.common import Config, load_or_exit, refuse
from gateway.cli.plain import escaped, print_csv_row, print_json
from gateway.cli.records import Channel, Chat, Since, Until, User, on_store, selection_of

if TYPE_CHECKING:
    from gateway.store.database import Database
    from gateway.store.forget.procedure import Report


def export(
    format: Annotated[Literal["jsonl", "csv"], typer.Option(help="How the turns are printed.")] = "jsonl",
    channel: Channel = None,
    chat: Chat = None,
    user: User = None,
    since: Since = None,
    until: Until = None,
    full: Annotated[
        bool, typer.Option("--full", help="Add each turn's outcome and timeline, with its tool calls.")
    ] = False,
    config: Config = None,
) -> None:
    """Write the transcripts to standard output, one turn on each line."""
    from gateway.store.export import exported_turns

    selection = selection_of(channel, chat, user, since, until)

    async def write(database: "Database", names: dict[str, str]) -> None:
        needs_heading = format == "csv"
        async for turn in exported_turns(database, names, selection, full=full):
            if needs_heading:
                print_csv_row(turn)
                needs_heading = False
            if format == "csv":
                print_csv_row(turn.values())
            else:
                print_json(turn)
        sys.stdout.flush()

    on_store(config, channel, write)


def forget(
    channel: Annotated[str, typer.Option(metavar="NAME", help="The channel on which the person has this id.")],
    user: Annotated[str, typer.Option(metavar="ID", help="The person's id, as `usage --by user` shows it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    config: Config = None,
) -> None:
    """Delete one person's messages, the answers to them, and their files, memory and schedules."""
    from gateway.store.errors import StoreRefused
    from gateway.store.forget import procedure
    from gateway.tools.working_folder.uploads import sweep_uploads

    if not (user := user.strip()):
        refuse("draftwire: --user is empty.")
    who = escaped(f"{user} on {channel}")
    if not yes and not sys.stdin.isatty():
        refuse("draftwire: this cannot be undone, so it needs --yes. Nothing was deleted.")
    if not yes:
        typer.confirm(f"Delete all that is stored of {who}? This cannot be undone.", abort=True)

    async def erase(database: "Database", names: dict[str, str]) -> "Report":
        if not (bots := [bot for bot, name in names.items() if name == channel]):
            raise StoreRefused(f"the store knows no bot of the channel {channel}. Let `draftwire run` connect it once.")
        report = await procedure.forget(
            database, bots, user, lambda line: print(f"draftwire: {escaped(line)}", file=sys.stderr)
        )
        for folder in await sweep_uploads(database, load_or_exit(config).settings):
            report.unfinished.append(f"the uploads in {folder} could not be deleted")
        return report

    report = on_store(config, channel, erase)
    _describe(report, who)
    for why in report.unfinished:
        print(f"draftwire: {escaped(why)}. Run this again.", file=sys.stderr)
    if report.unfinished:
        raise typer.Exit(1)


def _describe(report: "Report", who: str) -> None:
    was_found = report.removed or report.cleaned_backups
    print(f"Forgot {who}. Removed:" if was_found else f"Nothing was found of {who}. Check the id.")
    for what, count in report.removed.items():
        print(f"  {what}: {count:,}")
    for path in report.cleaned_backups:
        print(f"  their records in the backup {escaped(str(path))}")
    print("Could not be attributed, and was kept:")
    if report.unattributed:
        print(f"  turns in shared chats from before the upgrade, and their summaries: {report.unattributed:,}")
    print("  what others wrote about them or forwarded, and later answers to others that recall what they said")
    print("Not touched:")
    for path in report.other_copies:
        print(f"  the copy {escaped(str(path))}")
    print("  any backups, exports, logs and traces that you keep, and what the platform, models and agents hold")

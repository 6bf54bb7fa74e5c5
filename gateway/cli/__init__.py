"""The `draftwire` command. Each subcommand imports what it needs only when it runs, so that none pays for another."""

import atexit
import gc
from typing import Annotated

import typer

from gateway.cli import activity, configuration, mcp, platforms, privacy, running, search, send, store, usage

app = typer.Typer(
    cls=platforms.WithPlatforms,
    epilog=platforms.EPILOG,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from gateway.cli.version import version_line

        print(version_line())
        raise typer.Exit


def _collect_garbage_seldom() -> None:
    """A short command would spend a third of its time searching its imports for garbage, at its start and its exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Streams a model's replies live into Telegram, Discord, Slack, Matrix and Teams."""
    if context.invoked_subcommand != "run":
        _collect_garbage_seldom()


for command in (
    running.run,
    configuration.check,
    running.doctor,
    configuration.sentences,
    configuration.schema,
    configuration.init,
    store.copy_store,
    send.send,
    search.search,
    activity.activity,
    usage.usage,
    privacy.export,
    privacy.forget,
):
    app.command()(command)
app.add_typer(mcp.app, name="mcp")

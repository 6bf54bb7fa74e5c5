"""The `draftwire` command. Each subcommand imports what it needs only when it runs, so that none pays for another."""

import atexit
import gc
import hashlib
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import activity, configuration, mcp, platforms, privacy, running, search, send, usage

PACKAGES = ("channels", "config", "draftwire", "gateway", "providers")

app = typer.Typer(
    cls=platforms.WithPlatforms,
    epilog=platforms.EPILOG,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version_line() -> str:
    """The build is a hash of the installed source, so it needs no git and is the same however it was installed."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        root = Path(str(files("gateway"))).with_name(package)
        for path in sorted(root.rglob("*")):
            if path.suffix in (".py", ".js", ".css", ".html", ".po"):
                digest.update(f"{package}/{path.relative_to(root).as_posix()}\0".encode() + path.read_bytes())
    return f"draftwire {version('draftwire')} (build {digest.hexdigest()[:10]})"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(_version_line())
        raise typer.Exit


def _collect_garbage_seldom() -> None:
    """A short command would spend a third of its time searching its imports for garbage, at its start and its exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@app.callback()
def main(
    context: typer.Context,
    show_version: Annotated[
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
    running.copy_store,
    send.send,
    search.search,
    activity.activity,
    usage.usage,
    privacy.export,
    privacy.forget,
):
    app.command()(command)
app.add_typer(mcp.app, name="mcp")

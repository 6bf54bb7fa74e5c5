"""The `draftwire` command. Each subcommand imports what it needs, so that none pays for another."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from config.loader import Loaded

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The YAML file. Default: DRAFTWIRE_CONFIG, else draftwire.yaml."),
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"draftwire {version('draftwire')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Streams a model's replies live into Telegram, Discord, Slack and Matrix."""


@app.command()
def run(config: Config = None) -> None:
    """Run the gateway. With no file it takes its channels and model from the usual variables."""
    loaded = _load(config)
    _start_log(loaded)
    from gateway import daemon

    sys.exit(daemon.run(loaded))


@app.command()
def check(config: Config = None) -> None:
    """Validate the configuration offline. Exits 0, or 2 with every mistake."""
    from config.summary import summarise

    loaded = _load(config)
    for line in (*loaded.notes, *summarise(loaded.settings)):
        print(line)
    for warning in loaded.warnings:
        print(f"warning: {warning}")
    print("The configuration is valid.")


def _load(path: Path | None) -> "Loaded":
    from config.loader import ConfigError, load

    try:
        return load(path)
    except ConfigError as error:
        _refuse(str(error))


def _start_log(loaded: "Loaded") -> None:
    from config.secrets import secrets_of
    from gateway.logs import configure_logging

    configure_logging(loaded.settings.logging, secrets_of(loaded.settings))


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(2)

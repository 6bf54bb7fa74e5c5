"""The `draftwire` command. Each subcommand imports what it needs, so that none pays for another."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from config.imports import import_without

if TYPE_CHECKING:
    from config.loading.loader import Loaded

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
    import_without("structlog", "rich")
    from gateway.app.reload import survive_hangups

    survive_hangups()
    loaded = _load(config)
    _start_log(loaded)
    from gateway.app import daemon

    sys.exit(daemon.run(loaded))


@app.command()
def check(config: Config = None) -> None:
    """Validate the configuration offline. Exits 0, or 2 with every mistake."""
    from config.loading.summary import summarise

    loaded = _load(config)
    for line in (*loaded.notes, *summarise(loaded.settings)):
        print(line)
    for warning in loaded.warnings:
        print(f"warning: {warning}")
    print("The configuration is valid.")


@app.command()
def doctor(config: Config = None) -> None:
    """Try each token, model, tool source and the store. Exits 1 if one fails."""
    loaded = _load(config)
    _start_log(loaded)
    import asyncio

    from gateway.app.doctor import examine
    from gateway.logs import redact

    for note in loaded.notes:
        print(note)
    for warning in loaded.warnings:
        print(f"warning  {warning}")
    report = asyncio.run(examine(loaded.settings))
    for part, findings in report.items():
        for level, message in findings:
            print(redact(f"{level:<8} {part}: {message}"))
    if any(finding.level == "error" for findings in report.values() for finding in findings):
        raise typer.Exit(1)


@app.command()
def schema() -> None:
    """Print the file's JSON Schema, for completion in an editor."""
    import json

    from channels.registry import installed_platforms
    from config.schema.json_schema import json_schema

    print(json.dumps(json_schema(installed_platforms()), indent=2))


@app.command()
def init(config: Config = None) -> None:
    """Write a short file to start from. It never overwrites one."""
    from importlib.resources import files

    from config.loading.loader import DEFAULT_FILE, named_file

    path = named_file(config) or DEFAULT_FILE
    try:
        with path.open("xb") as file:
            file.write(files("config").joinpath("starter.yaml").read_bytes())
    except FileExistsError:
        _refuse(f"{path} already exists, and is left as it is")
    except OSError as error:
        _refuse(f"cannot write {path}: {error.strerror}")
    print(f"Wrote {path}. Set OPENAI_API_KEY or edit its provider, then start with `draftwire run`.")


@app.command()
def copy_store(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="The SQLite file.")], config: Config = None
) -> None:
    """Copy a SQLite store into the empty PostgreSQL database that storage.url names."""
    import asyncio

    from gateway.store import copy
    from gateway.store.errors import StoreRefused

    loaded = _load(config)
    _start_log(loaded)
    try:
        rows = asyncio.run(copy.copy_store(f"sqlite:///{source}", loaded.settings.storage.url.get_secret_value()))
    except StoreRefused as error:
        _refuse(f"draftwire: {error}")
    print(f"Copied {sum(rows.values())} rows: {', '.join(f'{count} {table}' for table, count in rows.items())}.")


def _load(path: Path | None) -> "Loaded":
    from channels.registry import installed_platforms
    from config.loading.loader import ConfigError, load

    try:
        return load(path, installed_platforms())
    except ConfigError as error:
        _refuse(str(error))


def _start_log(loaded: "Loaded") -> None:
    from config.loading.secrets import secrets_of
    from gateway.logs import configure_logging

    configure_logging(loaded.settings.logging, secrets_of(loaded.settings))


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(2)

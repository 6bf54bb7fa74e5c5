"""What the commands share: the `--config` option, loading the settings, and exiting with a message."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from config.loading.loader import Loaded

Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The YAML file. Default: DRAFTWIRE_CONFIG, else draftwire.yaml."),
]


def load_or_exit(path: Path | None) -> "Loaded":
    from channels.registry import installed_platforms
    from config.loading.loader import load
    from config.mistakes import ConfigError

    try:
        return load(path, installed_platforms())
    except ConfigError as error:
        refuse(str(error))


def start_log(loaded: "Loaded", *, quiet: bool = False) -> None:
    """`quiet` is for a command whose report would be lost among the ordinary lines."""
    from config.loading.secrets import secrets_of
    from config.redaction import add_secrets
    from gateway.logs import configure_logging

    add_secrets(secrets_of(loaded.settings))
    logging = loaded.settings.logging
    configure_logging(logging.model_copy(update={"level": "warning"}) if quiet and logging.level == "info" else logging)


def refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(2)

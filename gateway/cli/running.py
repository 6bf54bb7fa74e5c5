"""`draftwire run` and `draftwire doctor`, which connect to the real services."""

import sys

import typer

from gateway.cli.common import Config, load_or_exit, start_log


def run(config: Config = None) -> None:
    """Run the gateway. With no file it takes its channels and model from the usual variables."""
    from gateway.app.reload import survive_hangups

    survive_hangups()
    loaded = load_or_exit(config)
    start_log(loaded)
    from gateway.app import daemon
    from gateway.byte_budget import return_freed_memory

    return_freed_memory()
    sys.exit(daemon.run(loaded))


def doctor(config: Config = None) -> None:
    """Try each token, model, tool source and the store. Exits 1 if one fails."""
    loaded = load_or_exit(config)
    start_log(loaded)
    import asyncio

    from config.redaction import redact_error
    from gateway.app.doctor import examine

    for note in loaded.notes:
        print(note)
    for warning in loaded.warnings:
        print(f"warning  {warning}")
    report = asyncio.run(examine(loaded.settings))
    for part, findings in report.items():
        for level, message in findings:
            print(redact_error(f"{level:<8} {part}: {message}"))
    if any(finding.level == "error" for findings in report.values() for finding in findings):
        raise typer.Exit(1)

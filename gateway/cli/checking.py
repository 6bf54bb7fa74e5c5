"""The commands that check a configuration: offline, and against the real services."""

import typer

from gateway.cli.common import Config, load_or_exit, start_log


def check(config: Config = None) -> None:
    """Validate the configuration offline. Exits 0, or 2 with every mistake."""
    from config.loading.summary import summarise

    loaded = load_or_exit(config)
    for line in (*loaded.notes, *summarise(loaded.settings)):
        print(line)
    for warning in loaded.warnings:
        print(f"warning: {warning}")
    print("The configuration is valid.")


def doctor(config: Config = None) -> None:
    """Try each token, model, tool source and the store. Exits 1 if one fails."""
    loaded = load_or_exit(config)
    start_log(loaded)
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

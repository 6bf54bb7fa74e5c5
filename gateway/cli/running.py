"""The command that runs the gateway."""

import sys

from channels.imports import import_without
from gateway.cli.common import Config, load_or_exit, start_log


def run(config: Config = None) -> None:
    """Run the gateway. With no file it takes its channels and model from the usual variables."""
    # structlog would load rich, which takes 3 MB to colour tracebacks, and greenlet, which takes 1 MB for an old API.
    import_without("structlog", "rich", "greenlet")
    from gateway.app.reload import survive_hangups

    survive_hangups()
    loaded = load_or_exit(config)
    start_log(loaded)
    from gateway.app import daemon

    sys.exit(daemon.run(loaded))

"""The image's health check: asks /healthz at the address that the configuration names."""

import os
import sys
from http.client import HTTPConnection, HTTPException

from channels.registry import installed_platforms
from config.loading.loader import load
from config.mistakes import ConfigError
from config.schema.root import ServerSettings

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def address() -> tuple[str, int]:
    try:
        server = load(None, installed_platforms()).settings.server
    except ConfigError:
        # A gateway goes on serving while its file has a mistake.
        server = ServerSettings(port=int(os.environ.get("DRAFTWIRE_PORT") or ServerSettings().port))
    return LOOPBACK_OF.get(server.host, server.host), server.port


def main() -> None:
    host, port = address()
    connection = HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        sys.exit(f"no answer on {host}:{port}: {error}")
    if status != 200:
        sys.exit(f"/healthz on {host}:{port} answered {status}")


if __name__ == "__main__":
    main()

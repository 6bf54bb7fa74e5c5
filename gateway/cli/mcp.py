"""The commands that sign the gateway in to a remote MCP server, and out again."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import Config, load_or_exit, refuse, start_log

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

app = typer.Typer(help="Sign in to remote MCP servers with OAuth.", no_args_is_help=True, rich_markup_mode=None)
Server = Annotated[str, typer.Argument(metavar="SERVER", help="Its name under tools.mcp.")]


@app.command()
def login(
    server: Server,
    config: Config = None,
    paste: Annotated[
        bool, typer.Option("--paste", help="Use a browser on another machine, and paste its last address here.")
    ] = False,
) -> None:
    """Sign in to a server. A running gateway uses the sign-in without a restart."""
    from gateway.tools.mcp.oauth import sign_in

    _with_auth(server, config, lambda auth: sign_in(auth, _ask_for_address if paste else None))
    print(f"Signed in to {server}. A running gateway needs no restart.")


@app.command()
def logout(server: Server, config: Config = None) -> None:
    """Delete a server's tokens, and revoke them if the server allows it."""
    _with_auth(server, config, lambda auth: auth.delete_tokens(), signing_out=True)
    print(f"Signed out of {server}.")


def _with_auth(
    name: str, config: Config, action: Callable[["UserAuth"], Awaitable[object]], *, signing_out: bool = False
) -> None:
    import asyncio

    from mcp.client.oauth import OAuthError

    from config.redaction import redact_error
    from gateway.store.errors import StoreRefused
    from gateway.store.offline import open_credentials
    from gateway.tools.mcp.oauth import auth_for, why_sign_in_failed

    loaded = load_or_exit(config)
    start_log(loaded)
    servers = loaded.settings.tools.mcp
    if name not in servers:
        refuse(f"draftwire: tools.mcp has no server `{name}`. It has: {', '.join(servers) or 'none'}.")
    if servers[name].oauth.per_user and not signing_out:
        refuse(f"draftwire: tools.mcp.{name} has `oauth.per_user`, so each person signs in from their chat.")
    if not servers[name].can_sign_in:
        refuse(f"draftwire: tools.mcp.{name} needs a `url`, and no Authorization header or password, to use OAuth.")

    async def run() -> None:
        storage = loaded.settings.storage
        async with open_credentials(storage.url.get_secret_value(), storage.secret_text) as credentials:
            if not signing_out:
                credentials.check_takes_new()
            await action(auth_for(servers[name], credentials, signing_out=signing_out))

    try:
        asyncio.run(run())
    except StoreRefused as error:
        refuse(f"draftwire: {error}")
    except OAuthError as error:
        print(redact_error(f"draftwire: {why_sign_in_failed(error, name)}"), file=sys.stderr)
        raise typer.Exit(1) from None


async def _ask_for_address(sign_in_page: str) -> str:
    from gateway.tasks import in_thread

    print(f"Open this address in a browser, and sign in:\n\n{sign_in_page}\n")
    print("The browser then fails to load a page on 127.0.0.1. Paste the address of that page here:", flush=True)
    address = await in_thread(sys.stdin.readline)
    return address.strip().strip("\"'<>")

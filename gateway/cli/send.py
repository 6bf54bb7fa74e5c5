"""`draftwire send`: posts to a chat through the running gateway's HTTP API."""

import base64
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import Config, load_or_exit, refuse

if TYPE_CHECKING:
    from config.schema.api import ClientSettings
    from config.schema.root import ServerSettings

URL_VARIABLE, TOKEN_VARIABLE = "DRAFTWIRE_API_URL", "DRAFTWIRE_API_TOKEN"
NO_CLIENT = """draftwire: `send` needs an API client. Add this to the configuration; it needs no restart:

api:
  clients:
    send: {{token: "{token}", channels: [{channels}]}}"""


def send(
    text: Annotated[str | None, typer.Argument(help="What to post. Default: standard input, as it comes.")] = None,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the client's only one.")] = None,
    chat: Annotated[str | None, typer.Option(metavar="ID", help="Default: the client's only one.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="A thread or topic in that chat.")] = None,
    code: Annotated[bool, typer.Option("--code", help="Show the text as it is, in a code block.")] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Ask the chat's agent, and post its answer.")] = False,
    file: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="A file to send along. Repeatable.")] = None,
    mention: Annotated[list[str] | None, typer.Option(metavar="ID", help="A person to notify. Repeatable.")] = None,
    client: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first that may post there.")] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", envvar=URL_VARIABLE, help="The gateway's address.")
    ] = None,
    timeout_s: Annotated[
        float,
        typer.Option("--timeout", metavar="SECONDS", min=0, help="How long to wait for the gateway and the chat."),
    ] = 600,
    config: Config = None,
) -> None:
    """Post a text to a chat, or show standard input there as one live message.

    The address and the token come from the configuration, or else from DRAFTWIRE_API_URL and DRAFTWIRE_API_TOKEN.
    Exit codes: 0 delivered, 1 refused or failed, 2 wrong usage, 3 no gateway or no outcome in time.
    """
    import asyncio

    from gateway.cli.sending import send_message

    if code and prompt:
        refuse("draftwire: --code is for a text, and cannot go with --prompt")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (url and token):
        settings = load_or_exit(config).settings
        url = url or _address(settings.server)
        if not token:
            if not settings.api.clients:
                refuse(NO_CLIENT.format(token=os.urandom(24).hex(), channels=channel or ", ".join(settings.channels)))
            chosen = _choose(settings.api.clients, client, channel, chat, prompt, bool(mention))
            token = chosen.token.get_secret_value()
            channel, chat = channel or _only(chosen.channels), chat or _only(chosen.chats or ())
    if not channel or not chat:
        refuse(f"draftwire: say where to post with {'--chat' if channel else '--channel'}")
    if not (token.isascii() and token.isprintable()):
        refuse(f"draftwire: {TOKEN_VARIABLE} holds a character that no token has")
    message: dict[str, Any] = {"channel": channel, "chat": chat, "thread": thread, "mentions": mention or []}
    message |= {"format": "code" if code else "markdown", "files": _uploads(file or [])}
    if text is None and (not sys.stdin or (file and sys.stdin.isatty())):
        text = ""
    elif text == "-":
        text = None
    raise typer.Exit(asyncio.run(send_message(url, token, message, text, as_prompt=prompt, timeout_s=timeout_s)))


def _address(server: "ServerSettings") -> str:
    from config.schema.root import http_address

    if not server.port:
        refuse("draftwire: server.port is 0, so give the gateway's address with --url")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(server.host, server.host)
    return http_address(host, server.port)


def _choose(
    clients: dict[str, "ClientSettings"],
    name: str | None,
    channel: str | None,
    chat: str | None,
    prompt: bool,
    mentions: bool,
) -> "ClientSettings":
    """Where none fits it gives the first, so that the gateway says what that one lacks."""
    if name is not None:
        return clients.get(name) or refuse(f"draftwire: there is no such client; there are: {', '.join(clients)}")
    if len(clients) > 1 and not (channel and chat):
        refuse("draftwire: there are several clients, so give --channel and --chat, or --client")

    def fit(client: "ClientSettings") -> tuple[bool, bool]:
        has_rights = (client.allow_prompts or not prompt) and (client.allow_mentions or not mentions)
        return client.may_use(channel or "", chat or ""), has_rights

    return max(clients.values(), key=fit)


def _only(names: tuple[str, ...]) -> str | None:
    return names[0] if len(names) == 1 else None


def _uploads(paths: list[Path]) -> list[dict[str, str]]:
    from gateway.http.api.limits import MAX_FILE_BYTES

    uploads, room = [], MAX_FILE_BYTES
    for path in paths:
        try:
            with path.open("rb") as opened:
                content = opened.read(room + 1)
        except OSError as error:
            refuse(f"draftwire: cannot read {path}: {error.strerror}")
        if not content:
            refuse(f"draftwire: {path} is empty")
        if (room := room - len(content)) < 0:
            refuse(f"draftwire: with {path} the files are larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        name = path.name.encode(errors="replace").decode()
        uploads.append({"name": name, "content": base64.b64encode(content).decode()})
    return uploads

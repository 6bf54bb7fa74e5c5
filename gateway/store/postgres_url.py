"""Reads a PostgreSQL URL as libpq would.

Hosting services print URLs for libpq, the client behind psql. asyncpg knows only some of its options, and sends the
others to the server as settings, which the server refuses.
"""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from gateway.store.errors import StoreRefused

_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[^\s:,/?@\[\]]*)(?::\d{1,5})?"
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"
    # Some services put an @ in the user's name. One in the options `user` or `password` does not end a login.
    r"(?:(?![^@]*[?&](?:user|password)=)(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^?@]*)?(?:\?(?P<query>.*))?"
)
_WITHOUT_EFFECT = re.compile(
    # These tune libpq's own socket, or are meant for other drivers and poolers.
    r"keepalives\w*|tcp_user_timeout|sslcompression|sslsni|load_balance_hosts|fallback_application_name"
    r"|pgbouncer|supa|connection_limit|pool_timeout"
)
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


@dataclass(slots=True)
class PostgresUrl:
    name: str
    """Fit for a message: it holds no password."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """For `asyncpg.connect`."""
    warnings: list[str] = field(default_factory=list)


def read_postgres_url(url: str) -> PostgresUrl | None:
    """None if it is no such URL. Raises `StoreRefused` for an option that cannot work."""
    found = _URL.fullmatch(url)
    if not found or any(int(port) >= 2**16 for port in re.findall(r":(\d+)(?:,|$)", found["hosts"])):
        return None
    user, place = found["user"] or "", found["hosts"] + (found["path"] or "")
    # Options that follow an & in place of the ? would be shown in messages, with any password among them.
    if re.search(r"&\w+=", place) or ("," in found["hosts"] and "" in found["hosts"].split(",")):
        return None
    read = PostgresUrl(f"postgresql://{user}{'@' if user else ''}{place}")
    options = {name: value for name, value in parse_qsl(found["query"]) if not _WITHOUT_EFFECT.fullmatch(name)}
    try:
        _take_client_options(options, read)
    except (ValueError, OSError) as error:
        raise StoreRefused(f"cannot use the store {read.name}: {error}. Check storage.url.") from None
    # People leave out escapes, and a slash or a question mark in a password would end the address early.
    user, password = quote(user, safe="%"), quote(found["password"] or "", safe="%")
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    path = quote(found["path"] or "", safe="%/")
    read.arguments["dsn"] = f"postgresql://{login}{found['hosts']}{path}?{urlencode(options)}"
    return read


def _take_client_options(options: dict[str, str], read: PostgresUrl) -> None:
    """Moves what asyncpg does not know from `options` into its own arguments."""
    if seconds := options.pop("connect_timeout", ""):
        if not seconds.isdecimal():
            raise ValueError("connect_timeout must be a whole number of seconds")
        if int(seconds):
            read.arguments["timeout"] = int(seconds)
    if not re.fullmatch(r"\d+(,\d+)*", options.get("port", "5432")):
        raise ValueError("port must be a number")
    if mode := options.pop("ssl", "").lower():
        options.setdefault("sslmode", _SSL_MODES.get(mode, mode))
    if options.pop("gssencmode", "") == "require":
        raise ValueError("gssencmode=require is not supported; use sslmode=verify-full")
    if options.pop("channel_binding", "") == "require" and options.get("sslmode") != "verify-full":
        read.warnings.append(
            "storage.url asks for channel binding, which the driver does not have; "
            "sslmode=verify-full&sslrootcert=system gives the same protection"
        )
    trusts_system = options.get("sslrootcert") == "system"
    if trusts_system:
        del options["sslrootcert"]
    for name in _FILES:
        if name in options and not Path(options[name]).is_file():
            raise ValueError(f"{name} names {options[name]}, and there is no such file")
    if trusts_system:
        context = read.arguments["ssl"] = ssl.create_default_context()
        if "sslcert" in options:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword"))

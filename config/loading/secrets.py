"""Finds the secrets in the settings, so that logs and chats can be kept free of them."""

import os
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from pydantic import BaseModel, SecretStr

from config.schema.root import Settings

SHORTEST = 8
"""Anything shorter is a placeholder, and redacting it would damage ordinary words."""
PLACEHOLDERS = {"not-needed", "lm-studio", "anything", "placeholder", "password", "postgres", "draftwire", "changeme"}
SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|cookie|sig|session|private|dsn|(^|[_-])pat$", re.I)
HARMLESS = re.compile(
    r"""(~|\.{0,2})(/[\w.@ -]+)+/?(:/[\w./-]+)*  # paths
      | [A-Za-z][a-z]*([ /_.,;=+-]+[A-Za-z][a-z]*|[ ][A-Z]+)*  # words, media types, time zones, host names
      | [\d.:-]+ | \w+\.UTF-8""",
    re.VERBOSE,
)
URL = re.compile(r"[a-z][\w+.-]*://(?:([^:/@]*)(?::(.*))?@)?([^?#]*)(?:\?([^#]*))?", re.I)


def secrets_of(settings: Settings) -> frozenset[str]:
    candidates = (*_search(settings), *_proxy_passwords())
    return frozenset(found for found in candidates if len(found) >= SHORTEST and found not in PLACEHOLDERS)


def _proxy_passwords() -> Iterator[str]:
    """The programs that the gateway starts inherit these variables, and may print them."""
    for name, proxy in os.environ.items():
        if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            yield from in_url(proxy if "://" in proxy else f"http://{proxy}")


def _search(value: object, name: str = "", free_form: bool = False) -> Iterator[str]:
    """In a free-form mapping, such as headers, secrets stand among ordinary values."""
    if isinstance(value, BaseModel):
        for key, child in value:
            if key != "system_prompt":
                yield from _search(child, key)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _search(child, key, free_form=True)
    elif isinstance(value, tuple | list):
        for before, child in zip(("", *value), value, strict=False):
            yield from _argument(before, child) if name == "args" else _search(child, name, free_form)
    elif isinstance(value, SecretStr):
        yield from _secret(value.get_secret_value(), name, free_form)
    elif isinstance(value, str):
        named = free_form and SECRET_NAME.search(name) and ":" not in value
        yield from _secret(value, name, free_form) if named else in_url(value)


def _secret(text: str, name: str, free_form: bool) -> Iterator[str]:
    named = SECRET_NAME.search(name) and not re.search("(file|path|dir|sock|url|credentials)$", name, re.I)
    if URL.match(text):
        yield from in_url(text)
        if named or "webhook" in name.lower():
            yield text
    elif credentials := re.fullmatch(r"(?:bearer|basic|token|bot)\s+(\S+)", text, re.I):
        yield credentials[1]
    elif named or not free_form or not HARMLESS.fullmatch(text):
        yield text


def _argument(before: str, argument: str) -> Iterator[str]:
    """Of a command line: `--api-key VALUE`, `--api-key=VALUE`, `Authorization: VALUE` or a URL."""
    if URL.match(argument):
        yield from in_url(argument)
        return
    pair = re.fullmatch(r"([\w-]+)(?:=|: *)(.+)", argument)
    name, value = pair.groups() if pair else (before if before.startswith("-") else "", argument)
    yield from _secret(value, name, free_form=True) if SECRET_NAME.search(name) and value[:1] != "-" else in_url(value)


def in_url(text: str) -> Iterator[str]:
    """A URL's password, and the parameters whose names say that they are secret."""
    if url := URL.match(text):
        user, password, _, query = url.groups("")
        secret = password or ("" if HARMLESS.fullmatch(user) else user)
        yield from filter(None, (secret, unquote(secret)))
        yield from (value for name, value in parse_qsl(query) if SECRET_NAME.search(name))

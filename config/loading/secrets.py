"""Finds the secrets in the settings, the environment and `.env`, for the redactor."""

import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, unquote

from dotenv.parser import Binding
from pydantic import BaseModel, SecretStr

from config.loading.dotenv import parse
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

# Few of an environment's variables are secret, so they are judged more narrowly than an MCP server's `env`.
SECRET_VARIABLE = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK)S?(_|\d|$)|(^|_)(PASS|PAT|AUTH|COOKIE|DSN)$|_PWD?$"
)
PASSWORD_VARIABLE = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD?)$")
SHORTEST_PASSWORD = 6
SWITCHES = {"true", "false", "yes", "no", "on", "off", "0", "1"}
PUBLIC_VARIABLE = re.compile(
    r"(^|_)(FILE|PATH|DIR|SOCK|IDS?|USER|(USER|HOST)?NAME|HOST|HEADER|TYPE|MODEL|VERSION|SHA\d*|COMMIT|REVISION|TAG)$"
)
ORDINARY = re.compile(r"[A-Z]?[a-z]{1,11}|[A-Z]{1,11}|[\d.:-]{1,11}|(~|\.{0,2})(/[\w.@ -]+)+/?")
"""A word, a number or a path. Redacting one would damage answers, whatever its variable is called."""
RANDOM = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")
KEY_PREFIX = re.compile(r"([sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|AIza)[\w-]{16}")
ONE_TOKEN = re.compile(r"\w[\w+/=.:~-]+")


def secrets_of(settings: Settings) -> frozenset[str]:
    """Those of the settings, and those of the environment."""
    return _real(_search(settings)) | secrets_in_environment()


def secrets_in_environment() -> frozenset[str]:
    return _in_variables(list(os.environ.items()))


def secrets_in_dotenv(statements: list[Binding]) -> frozenset[str]:
    """Those in `.env`, even on a line that is overridden or commented out."""
    comments = [found[1] for each in statements if (found := re.match(r"\s*#+(.*=.*)", each.original.string))]
    lines = [*statements, *(line for comment in comments for line in parse(comment))]
    return _in_variables([(line.key, line.value) for line in lines if line.key and line.value])


def _in_variables(variables: list[tuple[str, str]]) -> frozenset[str]:
    secrets = _real(found for name, value in variables for found in _variable(name, value))
    weak = [(name, value) for name, value in variables if PASSWORD_VARIABLE.search(name) and value not in secrets]
    return secrets.union(*(_weak_password(name, value) for name, value in weak))


def _weak_password(name: str, value: str) -> Iterator[str]:
    """One that could be an ordinary word or number is removed only beside its name, as in a listing of `.env`."""
    if not value or value.lower() in PLACEHOLDERS | SWITCHES:
        return
    if len(value) >= SHORTEST_PASSWORD and not ORDINARY.fullmatch(value):
        yield value
    else:
        yield from (f"{name}={quote}{value}{quote}" for quote in ("", "'", '"'))


def _real(candidates: Iterable[str]) -> frozenset[str]:
    return frozenset(found for found in candidates if len(found) >= SHORTEST and found not in PLACEHOLDERS)


def _variable(name: str, value: str) -> Iterator[str]:
    """What is secret in a variable, going by its name or else by the look of its value."""
    name = name.upper()
    value = value.strip()
    if name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        yield from in_url(value if "://" in value else f"http://{value}")
    elif URL.match(value):
        yield from (found for found in in_url(value) if not ORDINARY.fullmatch(found))
        if "WEBHOOK" in name and RANDOM.search(value):
            yield value
    elif PUBLIC_VARIABLE.search(name):
        return
    elif SECRET_VARIABLE.search(name):
        # A tool may use or show only a part: one key of a list, or one line of a private key.
        yield from (part for part in re.split(r"""[\s,;"']+""", value) if RANDOM.search(part))
        if RANDOM.search(value) or not ORDINARY.fullmatch(value):
            yield value
    elif ONE_TOKEN.fullmatch(value) and (RANDOM.search(value) or KEY_PREFIX.match(value)):
        yield value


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

"""Keeps a repository's own secrets, of which the configuration knows nothing, out of what is sent from it."""

import re
from collections.abc import Collection
from pathlib import Path

from config.loading.secrets import KEY_PREFIX, RANDOM
from config.redaction import redact_file

DOTENV = re.compile(r"(?!.*\.(example|sample|template|dist)(\.|$))(\.env([._-].*|rc)?|.*\.env)", re.I)
_OTHER_SECRET_FILE = re.compile(
    r"""\.(ssh|aws|gnupg|kube|netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|dev\.vars)
      | id_(rsa|dsa|ecdsa|ed25519)(_sk)?
      | .*\.(key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate(\.backup)?)
      | \.?(secrets?|credentials|auth|oauth_creds)\.(json|ya?ml|toml)""",
    re.I | re.VERBOSE,
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?:[\w\s+/=\\:,.]|-(?!-)){40,20000})"
_VENDOR_KEY = rf"\b{KEY_PREFIX.pattern}[\w-]{{0,300}}|\bAKIA[A-Z\d]{{16}}\b"
MAX_KEYS = 200
"""In one file. Removing each takes a pass over it."""


def holds_secrets(path: Path) -> bool:
    """Whether its name says that it is there for secrets. Not every one could be told from the rest of its text."""
    return any(DOTENV.fullmatch(part) or _OTHER_SECRET_FILE.fullmatch(part) for part in path.parts)


def without_secrets(content: bytes, known: Collection[str]) -> bytes:
    """Also removes private keys and the keys of well-known vendors. Raises `PermissionError` if it is full of them."""
    # Unlike `re`, it lets the event loop run during a long search. It is slow to import.
    import regex

    text = content.decode("latin-1")
    found = {key[1].strip() for key in regex.finditer(_PRIVATE_KEY, text, regex.ASCII, concurrent=True)}
    for key in regex.finditer(_VENDOR_KEY, text, regex.ASCII, concurrent=True):
        # A name in a program, such as `sk_buff_head_initialise`, may begin like a key.
        if RANDOM.search(key[0]) or key[0] not in (key[0].lower(), key[0].upper()) or key[0].startswith("AKIA"):
            found.add(key[0])
    if len(found) > MAX_KEYS:
        raise PermissionError("too many keys")
    return redact_file(content, also={*known, *found})

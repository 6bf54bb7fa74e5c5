"""Encrypts single values under `storage.secret`, so that a dump of the store does not give them away."""

import hashlib
from base64 import b64decode, b64encode
from functools import cached_property
from typing import TYPE_CHECKING

from gateway.store.errors import WrongSecret

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

SEALED = "sealed:1:"
"""How a sealed value begins. Any other was stored while there was no secret."""


class Sealer:
    """A value opens only under the name that it was sealed with, so one row cannot be put in another's place.

    The same name and value always give the same result, so a query can compare sealed values.
    """

    def __init__(self, secret: str | None) -> None:
        self._secret = secret or ""
        self.has_secret = bool(secret)

    def seal(self, name: str, value: str) -> str:
        """Without a secret, the value stays as it is."""
        if not self.has_secret:
            return value
        return SEALED + b64encode(self._cipher.encrypt(value.encode(), [name.encode()])).decode()

    def unseal(self, name: str, stored: str) -> str:
        """Raises `WrongSecret`."""
        if not stored.startswith(SEALED):
            return stored
        if not self.has_secret:
            raise WrongSecret("the stored tokens are encrypted, but storage.secret is not set")
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(b64decode(stored.removeprefix(SEALED)), [name.encode()]).decode()
        except (InvalidTag, ValueError):
            raise WrongSecret("storage.secret is not the one that the stored tokens were encrypted with") from None

    @cached_property
    def _cipher(self) -> "AESSIV":
        # The library takes megabytes of memory, and most bots store no token.
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        # scrypt makes each guess at a weak secret costly.
        return AESSIV(hashlib.scrypt(self._secret.encode(), salt=b"draftwire store", n=2**14, r=8, p=1, dklen=64))

"""Keeps keys in the store, encrypted and authenticated under `encryption_secret`."""

import hashlib
from collections.abc import Mapping

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from channels.errors import Misconfigured
from channels.matrix.encryption.signing import from_base64, to_base64
from channels.state import State
from config.payloads import Json

WRONG_SECRET = "`encryption_secret` is not the one that the stored keys were encrypted with: put the old value back"


def record_name(kind: str, *ids: str | int) -> str:
    """The ids are hashed, because other people choose them and a database refuses some characters and lengths."""
    return f"{kind}/{hashlib.sha256(orjson.dumps(ids)).hexdigest()}"


class Vault:
    def __init__(self, state: State, secret: str) -> None:
        keys = HKDF(SHA256(), 96, salt=None, info=b"draftwire matrix vault").derive(secret.encode())
        self._state = state
        self._cipher = AESSIV(keys[:64])
        self.pickle_key = keys[64:]
        """vodozemac serialises its objects only under a key."""

    async def read(self, name: str) -> Json:
        """An empty record stands for none."""
        sealed = await self._state.read(name)
        return self.unseal(name, sealed) if sealed else {}

    async def write(self, records: Mapping[str, Json], keep_s: float | None = None) -> None:
        await self._state.write({name: self.seal(name, record) for name, record in records.items()}, keep_s)

    def seal(self, name: str, record: Json) -> str:
        """It opens only under the same name, so that one record cannot be put in another's place."""
        return to_base64(self._cipher.encrypt(orjson.dumps(record), [name.encode()]))

    def unseal(self, name: str, sealed: str) -> Json:
        try:
            record: Json = orjson.loads(self._cipher.decrypt(from_base64(sealed), [name.encode()]))
        except (InvalidTag, ValueError):
            raise Misconfigured(WRONG_SECRET) from None
        return record

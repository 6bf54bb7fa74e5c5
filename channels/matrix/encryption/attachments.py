"""Encrypted files: AES-256-CTR under a key of their own, which travels inside the encrypted message."""

import hashlib
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from channels.errors import Gone
from channels.matrix.content import value_at
from channels.matrix.encryption.signing import from_base64, to_base64
from config.payloads import Json


def encrypt(content: bytes) -> tuple[bytes, Json]:
    """Gives the ciphertext, and the specification's `EncryptedFile` without its `url`."""
    key, iv = os.urandom(32), os.urandom(8) + bytes(8)
    ciphertext = Cipher(algorithms.AES256(key), modes.CTR(iv)).encryptor().update(content)
    web_key = {
        "kty": "oct",
        "alg": "A256CTR",
        "ext": True,
        "key_ops": ["encrypt", "decrypt"],
        "k": to_base64(key).replace("+", "-").replace("/", "_"),
    }
    hashes = {"sha256": to_base64(hashlib.sha256(ciphertext).digest())}
    return ciphertext, {"v": "v2", "key": web_key, "iv": to_base64(iv), "hashes": hashes}


def decrypt(ciphertext: bytes, file: Json) -> bytes:
    try:
        if from_base64(value_at(str, file, "hashes", "sha256")) != hashlib.sha256(ciphertext).digest():
            raise Gone("the file on the homeserver is not the one that was sent")
        key, iv = from_base64(value_at(str, file, "key", "k")), from_base64(value_at(str, file, "iv"))
        return Cipher(algorithms.AES256(key), modes.CTR(iv)).decryptor().update(ciphertext)
    except ValueError:
        raise Gone("the file's key is not valid") from None

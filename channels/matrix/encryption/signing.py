"""Matrix's unpadded base64 and its signatures over JSON."""

import base64
import json

from vodozemac import Account, Ed25519PublicKey, Ed25519Signature

from channels.matrix.content import value_at
from config.payloads import Json


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def from_base64(text: str) -> bytes:
    """Takes the alphabet for URLs too. Raises `ValueError`."""
    return base64.urlsafe_b64decode(text + "==")


def signed(value: Json, signer: Account, user: str, key_name: str) -> Json:
    """The value with one more signature. `key_name` is a device's id, or a cross-signing key itself."""
    signature = {f"ed25519:{key_name}": signer.sign(_canonical(value)).to_base64()}
    return value | {"signatures": {user: value_at(dict, value, "signatures", user) | signature}}


def is_signed(value: Json, public_key: str, user: str, key_name: str) -> bool:
    signature = value_at(str, value, "signatures", user, f"ed25519:{key_name}")
    try:
        key = Ed25519PublicKey.from_base64(public_key)
        key.verify_signature(_canonical(value), Ed25519Signature.from_base64(signature))
    except ValueError:
        return False
    return True


def _canonical(value: Json) -> bytes:
    covered = {key: part for key, part in value.items() if key not in ("signatures", "unsigned")}
    return json.dumps(covered, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()

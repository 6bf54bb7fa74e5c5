"""Which devices a user has, and which of them are really theirs.

A user's identity is their master key. It signs their self-signing key, which signs each device that they have
verified. The first identity seen for a user is remembered. For a user who has never had one there is only the
homeserver's list of devices, to which its admin can add, so that counts only with `require_cross_signing: false`.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import structlog

from channels.matrix.api import EVENTS, ClientApi
from channels.matrix.content import value_at
from channels.matrix.encryption.signing import is_signed
from channels.matrix.encryption.vault import Vault, record_name
from channels.matrix.settings import MatrixSettings
from config.payloads import Json

MAX_USERS = 10_000
LIST_LASTS_S = 600.0
"""A sync reports each change sooner. This is for the times when no sync gets through."""
EMPTY_LIST_LASTS_S = 30.0
"""A user has no devices while their homeserver is unreachable."""
FEDERATION_TIMEOUT_MS = 5000
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Device:
    user: str
    id: str
    curve25519: str
    ed25519: str
    published: Json = field(compare=False)
    """The signed object that the rest was read from."""


def device_of(user: str, published: Json) -> Device | None:
    """None unless the keys name this user, and the device itself has signed them."""
    device_id = value_at(str, published, "device_id")
    curve25519, ed25519 = (
        value_at(str, published, "keys", f"{kind}:{device_id}") for kind in ("curve25519", "ed25519")
    )
    if published.get("user_id") != user or not curve25519 or not is_signed(published, ed25519, user, device_id):
        return None
    return Device(user, device_id, curve25519, ed25519, published)


@dataclass(slots=True)
class User:
    devices: list[Device]
    identity: str
    self_signing_key: str
    """Empty unless the identity has signed it."""
    unreachable: bool
    """Their homeserver did not answer, so nothing is known of their devices."""
    known_identity: str = ""
    """The one that was seen first, or accepted since."""
    vouched_for: set[Device] = field(default_factory=set)
    """The devices that the present identity has signed, or all of them where no identity is required."""

    @property
    def has_new_identity(self) -> bool:
        return self.identity not in ("", self.known_identity)

    @property
    def verified(self) -> set[Device]:
        """The devices that are believed and given keys. A homeserver can make up a new identity, so that has none."""
        return set() if self.has_new_identity else self.vouched_for

    def has_signed(self, device: Device) -> bool:
        return is_signed(device.published, self.self_signing_key, device.user, self.self_signing_key)


async def query(api: ClientApi, users: Collection[str]) -> dict[str, User]:
    body = {"device_keys": {user: [] for user in users}, "timeout": FEDERATION_TIMEOUT_MS}
    answer = await api.call("POST", "v3", "keys", "query", body=body, scope=EVENTS)
    return {user: _user(answer, user) for user in users}


def _user(answer: Json, user: str) -> User:
    listed = value_at(dict, answer, "device_keys", user)
    devices = [device for id in listed if (device := device_of(user, value_at(dict, listed, id))) and device.id == id]
    identity = _cross_signing_key(value_at(dict, answer, "master_keys", user), user, "master")
    self_signing = value_at(dict, answer, "self_signing_keys", user)
    is_theirs = is_signed(self_signing, identity, user, identity)
    self_signing_key = _cross_signing_key(self_signing, user, "self_signing") if is_theirs else ""
    unreachable = not devices and user.partition(":")[2] in value_at(dict, answer, "failures")
    return User(devices, identity, self_signing_key, unreachable)


def _cross_signing_key(published: Json, user: str, usage: str) -> str:
    keys = list(value_at(dict, published, "keys").values())
    is_valid = published.get("user_id") == user and usage in value_at(list, published, "usage") and len(keys) == 1
    return value_at(str, keys[0]) if is_valid else ""


def identity_name(user: str) -> str:
    return record_name("identity", user)


class Directory:
    def __init__(self, api: ClientApi, vault: Vault, settings: Callable[[], MatrixSettings]) -> None:
        self._api = api
        self._vault = vault
        self._settings = settings
        self._cache: dict[str, tuple[User, float]] = {}
        """Each user, with the time until which the list is used."""
        self._querying = asyncio.Lock()

    async def get(self, users: Collection[str]) -> dict[str, User]:
        found = await self._cached_or_queried(users)
        for name, user in found.items():
            if user.has_new_identity and self._settings().accepted_identities.get(name) == user.identity:
                await self._remember_identity(name, user)
        return found

    async def _cached_or_queried(self, users: Collection[str]) -> dict[str, User]:
        if len(found := self._cached(users)) == len(users):
            return found
        async with self._querying:
            found = self._cached(users)
            missing = [user for user in users if user not in found]
            if len(self._cache) > MAX_USERS:
                self._cache.clear()
            for name, user in (await query(self._api, missing) if missing else {}).items():
                await self._judge(name, user)
                self._cache[name] = user, time.monotonic() + (LIST_LASTS_S if user.devices else EMPTY_LIST_LASTS_S)
                found[name] = user
        return found

    async def forget(self, users: Collection[str]) -> None:
        for user in users:
            self._cache.pop(user, None)
        # A query that is under way may still bring a list from before the change.
        async with self._querying:
            for user in users:
                self._cache.pop(user, None)

    async def _remember_identity(self, name: str, user: User) -> None:
        await self._vault.write({identity_name(name): {"key": user.identity}})
        user.known_identity = user.identity

    def _cached(self, users: Collection[str]) -> dict[str, User]:
        now = time.monotonic()
        return {user: entry[0] for user in users if (entry := self._cache.get(user)) and now < entry[1]}

    async def _judge(self, name: str, user: User) -> None:
        user.known_identity = (await self._vault.read(identity_name(name))).get("key", "")
        if user.identity and not user.known_identity:
            await self._remember_identity(name, user)
        if user.has_new_identity and self._settings().accepted_identities.get(name) != user.identity:
            log.warning(
                "a user's identity has changed; once they confirm that, add it to `accepted_identities`",
                user=name,
                identity=user.identity,
            )
        needs_signature = bool(user.known_identity) or self._settings().require_cross_signing
        user.vouched_for = {device for device in user.devices if not needs_signature or user.has_signed(device)}
        if user.devices and not user.vouched_for and not user.known_identity:
            log.warning("a user gets no keys until they set up cross-signing; see `require_cross_signing`", user=name)

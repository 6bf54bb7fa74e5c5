"""The bot's own device: its Olm account, the keys that it publishes, and its cross-signing identity.

Every private key is committed before its public half is uploaded, so the next start makes good a kill at any point.
"""

import asyncio

import structlog
from pydantic import SecretStr
from vodozemac import Account

from channels.errors import Misconfigured
from channels.matrix.api import EVENTS, REFUSALS, AuthenticationNeeded, ClientApi, NotMatrix
from channels.matrix.content import value_at
from channels.matrix.encryption.devices import Device, User, identity_name, query
from channels.matrix.encryption.signing import signed
from channels.matrix.encryption.vault import Vault, record_name
from config.finding import Finding
from config.payloads import Json

OLM, MEGOLM = "m.olm.v1.curve25519-aes-sha2", "m.megolm.v1.aes-sha2"
ONE_TIME_KEY = "signed_curve25519"
NO_DEVICE = "`access_token` belongs to no device, which encryption needs: log in with a password for a new token"
OTHER_DEVICE_KEYS = (
    "the device of `access_token` already has encryption keys that are not in this store. The token was used by "
    "another client, or the store was lost: log in again for a new token"
)
OTHER_IDENTITY = (
    "the device is not cross-signed, because the account has cross-signing keys that are not in this store. "
    "Strict clients will not talk to it. Set `identity_reset_password` for one start to replace those keys, "
    "or use a new account"
)
_IDENTITY = "cross-signing"
_ONE_TIME_KEYS = 50
log = structlog.get_logger()


class OwnDevice:
    def __init__(self, api: ClientApi, vault: Vault, user: str, device_id: str) -> None:
        self._api = api
        self._vault = vault
        self.user = user
        self.id = device_id
        self.lock = asyncio.Lock()
        """Held from reading the account or an Olm session until its new state is committed."""
        self._record = record_name("account", device_id)
        self._device: Device | None = None

    @property
    def keys(self) -> Device:
        """Valid after `publish`."""
        assert self._device
        return self._device

    async def account(self) -> Account:
        """Read anew for each use, so that a change that was never committed is never built upon."""
        return self._unpickle((await self._vault.read(self._record))["pickle"])

    def record_of(self, account: Account) -> dict[str, Json]:
        return {self._record: {"pickle": account.pickle(self._vault.pickle_key)}}

    async def publish(self, reset_password: SecretStr | None) -> None:
        """Creates and uploads whatever the homeserver lacks. Only the first call that succeeds does anything."""
        if self._device:
            return
        async with self.lock:
            if not self._device:
                self._device = await self._publish(reset_password)

    async def refill(self, batch: Json) -> None:
        """Replaces the one-time keys and the fallback key that a sync reports as used."""
        left = value_at(int, batch, "device_one_time_keys_count", ONE_TIME_KEY)
        needs_fallback = ONE_TIME_KEY not in batch.get("device_unused_fallback_key_types", [ONE_TIME_KEY])
        if left > _ONE_TIME_KEYS // 2 and not needs_fallback:
            return
        async with self.lock:
            account = await self.account()
            account.generate_one_time_keys(max(0, _ONE_TIME_KEYS - left - len(account.one_time_keys)))
            # vodozemac's type stubs leave out the fallback key.
            if needs_fallback and not account.fallback_key:  # type: ignore[attr-defined]
                account.generate_fallback_key()  # type: ignore[attr-defined]
            await self._vault.write(self.record_of(account))
            body = {
                "one_time_keys": self._signed_keys(account, account.one_time_keys),
                "fallback_keys": self._signed_keys(account, account.fallback_key, fallback=True),  # type: ignore[attr-defined]
            }
            try:
                await self._post("upload", body=body)
            except REFUSALS as error:
                # After a backup is restored, the homeserver has other keys under these ids. The next ids are free.
                log.warning("one-time keys were refused", cause=str(error))
            account.mark_keys_as_published()
            await self._vault.write(self.record_of(account))

    async def diagnose(self) -> Finding:
        """Compares the homeserver with the store, and writes to neither."""
        try:
            _, user, device = await self._compare()
            identity = await self._vault.read(_IDENTITY)
        except Misconfigured as error:
            return Finding("error", str(error))
        if device and user.has_signed(device):
            return Finding("ok", f"encryption is on, and the device {self.id} is cross-signed")
        if user.identity and not (identity and _public(self._unpickle(identity["master"])) == user.identity):
            return Finding("warning", OTHER_IDENTITY)
        return Finding("ok", f"encryption is on, and the device {self.id} will be cross-signed at the next start")

    async def _compare(self) -> tuple[Account | None, User, Device | None]:
        """The stored account, and what the homeserver has of the user and of this device."""
        if not self.id:
            raise Misconfigured(NO_DEVICE)
        # A new token has no account yet, so only this shows a changed secret before anything is written under it.
        await self._vault.read(_IDENTITY)
        account = await self.account() if await self._vault.read(self._record) else None
        user = (await query(self._api, [self.user]))[self.user]
        device = next((device for device in user.devices if device.id == self.id), None)
        if device and not (account and device.ed25519 == _public(account)):
            raise Misconfigured(OTHER_DEVICE_KEYS)
        return account, user, device

    async def _publish(self, reset_password: SecretStr | None) -> Device:
        account, user, device = await self._compare()
        if not account:
            account = Account()
            identity = await self._vault.read(_IDENTITY) or self._new_identity()
            await self._vault.write(self.record_of(account) | {_IDENTITY: identity})
        if not device:
            device = self._describe(account)
            await self._post("upload", body={"device_keys": device.published})
        if not user.has_signed(device):
            try:
                return await self._cross_sign(self._describe(account), user, reset_password)
            except (*REFUSALS, NotMatrix, Misconfigured) as error:
                log.warning("the device could not be cross-signed", cause=str(error))
        return device

    def _new_identity(self) -> Json:
        # An account serves here only as a holder of one Ed25519 key.
        return {usage: Account().pickle(self._vault.pickle_key) for usage in ("master", "self_signing")}

    def _describe(self, account: Account) -> Device:
        curve25519, ed25519 = account.curve25519_key.to_base64(), _public(account)
        keys = {f"curve25519:{self.id}": curve25519, f"ed25519:{self.id}": ed25519}
        published = {"user_id": self.user, "device_id": self.id, "algorithms": [OLM, MEGOLM], "keys": keys}
        return Device(self.user, self.id, curve25519, ed25519, signed(published, account, self.user, self.id))

    async def _cross_sign(self, device: Device, user: User, reset_password: SecretStr | None) -> Device:
        identity = await self._vault.read(_IDENTITY)
        master, self_signing = self._unpickle(identity["master"]), self._unpickle(identity["self_signing"])
        body = {
            "master_key": self._certify(master, "master", master),
            "self_signing_key": self._certify(self_signing, "self_signing", master),
        }
        if user.identity not in ("", _public(master)):
            if not reset_password:
                raise Misconfigured(OTHER_IDENTITY)
            who = {"type": "m.id.user", "user": self.user}
            body["auth"] = {
                "type": "m.login.password",
                "identifier": who,
                "password": reset_password.get_secret_value(),
            }
        if user.self_signing_key != _public(self_signing):
            try:
                await self._post("device_signing", "upload", body=body)
            except AuthenticationNeeded as error:
                raise Misconfigured(_how_to_authenticate(error.challenge)) from None
        await self._vault.write({identity_name(self.user): {"key": _public(master)}})
        published = signed(device.published, self_signing, self.user, _public(self_signing))
        answer = await self._post("signatures", "upload", body={self.user: {self.id: published}})
        if failures := answer.get("failures"):
            raise Misconfigured(f"the homeserver refused the signature: {failures}")
        log.info("the device has been cross-signed", device=self.id, identity=_public(master))
        return Device(self.user, self.id, device.curve25519, device.ed25519, published)

    def _certify(self, holder: Account, usage: str, master: Account) -> Json:
        key = {"user_id": self.user, "usage": [usage], "keys": {f"ed25519:{_public(holder)}": _public(holder)}}
        return signed(key, master, self.user, _public(master))

    def _signed_keys(self, account: Account, keys: Json, **extra: bool) -> Json:
        return {
            f"{ONE_TIME_KEY}:{key_id}": signed({"key": key.to_base64(), **extra}, account, self.user, self.id)
            for key_id, key in keys.items()
        }

    def _unpickle(self, pickle: str) -> Account:
        return Account.from_pickle(pickle, self._vault.pickle_key)

    async def _post(self, *path: str, body: Json) -> Json:
        return await self._api.call("POST", "v3", "keys", *path, body=body, scope=EVENTS)


def _how_to_authenticate(challenge: Json) -> str:
    """A homeserver that delegates sign-in takes no password, and names a page that approves the reset."""
    for stage in ("m.oauth", "org.matrix.cross_signing_reset"):
        if url := value_at(str, challenge, "params", stage, "url"):
            return f"the homeserver wants the reset approved: sign in as the bot at {url} and then restart at once"
    return "the homeserver wants the account's password as `identity_reset_password`"


def _public(account: Account) -> str:
    return account.ed25519_key.to_base64()

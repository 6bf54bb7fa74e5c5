"""The fake homeserver with the endpoints for keys, and people's devices that a test drives step by step."""

import base64
import json
from collections import defaultdict

from aiohttp import web
from vodozemac import (
    Account,
    AnyOlmMessage,
    Curve25519PublicKey,
    GroupSession,
    InboundGroupSession,
    MegolmMessage,
    SessionKey,
)

from tests.fakes.matrix import DEVICE, FakeMatrix, error
from tests.fakes.platform import PRIVATE

OLM, MEGOLM = "m.olm.v1.curve25519-aes-sha2", "m.megolm.v1.aes-sha2"
PASSWORD = "the password of the bot's account"
_NO_ROOM_EVENT = {"room_id": None, "type": None, "content": {}}
"""Takes a position in the log, and so wakes a sync."""


def public(account):
    return account.ed25519_key.to_base64()


def sign(value, account, user, name=None):
    covered = {key: part for key, part in value.items() if key != "signatures"}
    signature = account.sign(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()).to_base64()
    earlier = value.get("signatures", {}).get(user, {})
    return value | {"signatures": {user: earlier | {f"ed25519:{name or public(account)}": signature}}}


class EncryptingMatrix(FakeMatrix):
    def __init__(self):
        super().__init__()
        self.metered, self.polling_from = False, None
        self.device_keys, self.master_keys, self.self_signing_keys = defaultdict(dict), {}, {}
        self.one_time_keys, self.fallback_key, self.fallback_used = {}, None, False
        self.phones, self.identities = {}, {}
        self.unreachable = set()
        """The users whose own homeserver does not answer this one."""
        self.reset_page = ""
        """Where a homeserver that delegates sign-in has a new identity approved."""
        self.to_device = {}
        """By position in `log`. A sync from a later position deletes them, as on a real homeserver."""

    def encrypt_room(self, place=PRIVATE, **settings):
        self.post(place, {"algorithm": MEGOLM} | settings, type="m.room.encryption", state_key="")

    def new_identity(self, user):
        master, self_signing = Account(), Account()
        for keys, usage, holder in (
            (self.master_keys, "master", master),
            (self.self_signing_keys, "self_signing", self_signing),
        ):
            key = {"user_id": user, "usage": [usage], "keys": {f"ed25519:{public(holder)}": public(holder)}}
            keys[user] = sign(key, master, user)
        self.identities[user] = self_signing
        self.devices_changed(user)
        return public(master)

    def devices_changed(self, user):
        self._publish(_NO_ROOM_EVENT | {"changed": user})

    def send_to_bot(self, event):
        self.to_device[len(self.log)] = event
        self._publish(_NO_ROOM_EVENT)

    def claim(self):
        """One of the bot's keys, as `/keys/claim` would give it."""
        if self.one_time_keys:
            return self.one_time_keys.pop(next(iter(self.one_time_keys)))["key"]
        self.fallback_used = True
        return self.fallback_key["key"]

    def sent(self):
        return [event for event in self.log if event.get("sender") == self.me]

    def routes(self):
        endpoints = [
            ("POST", "keys/upload", "keys_upload", self._upload_keys),
            ("POST", "keys/query", "keys_query", self._query),
            ("POST", "keys/claim", "keys_claim", self._claim),
            ("POST", "keys/device_signing/upload", "keys_upload", self._upload_identity),
            ("POST", "keys/signatures/upload", "keys_upload", self._upload_signatures),
            ("PUT", "sendToDevice/{type}/{txn}", "to_device", self._to_devices),
            ("GET", "rooms/{room}/members", "members", self._member_events),
            ("PUT", "rooms/{room}/send/m.room.encrypted/{txn}", "send", self._send_encrypted),
        ]
        own = [web.route(verb, f"/_matrix/client/v3/{path}", self._endpoint(*rest)) for verb, path, *rest in endpoints]
        return [*own, *super().routes()]

    async def _wait_for_news(self, query):
        self.polling_from = self._index(query["since"]) if query.get("timeout", "0") != "0" else None
        await super()._wait_for_news(query)

    def _sync(self, request, call):
        since, batch = self._index(call.args.get("since", "s0")), super()._sync(request, call)
        self.to_device = {position: event for position, event in self.to_device.items() if position >= since}
        return batch | {
            "to_device": {"events": list(self.to_device.values())},
            "device_lists": {"changed": [event["changed"] for event in self.log[since:] if "changed" in event]},
            "device_one_time_keys_count": {"signed_curve25519": len(self.one_time_keys)},
            "device_unused_fallback_key_types": ["signed_curve25519"]
            * bool(self.fallback_key and not self.fallback_used),
        }

    def _upload_keys(self, request, call):
        if "device_keys" in call.args:
            self.device_keys[self.me][DEVICE] = call.args["device_keys"]
        for key_id, key in call.args.get("one_time_keys", {}).items():
            if self.one_time_keys.setdefault(key_id, key) != key:
                return error(400, "M_UNKNOWN", f"One time key {key_id} already exists.")
        for key in call.args.get("fallback_keys", {}).values():
            self.fallback_key, self.fallback_used = key, False
        return {"one_time_key_counts": {"signed_curve25519": len(self.one_time_keys)}}

    def _query(self, request, call):
        kinds = {"device_keys": self.device_keys, "master_keys": self.master_keys}
        kinds["self_signing_keys"] = self.self_signing_keys
        users, failures = self._reach(call.args["device_keys"])
        return failures | {kind: {user: keys[user] for user in users if user in keys} for kind, keys in kinds.items()}

    def _claim(self, request, call):
        wanted, failures = self._reach(call.args["one_time_keys"])
        keys = {user: {id: self.phones[id].one_time_key() for id in ids} for user, ids in wanted.items()}
        return failures | {"one_time_keys": keys}

    def _reach(self, wanted):
        """A server that does not answer is listed under `failures`, and its users are left out."""
        failures = {user.partition(":")[2]: {"status": 503} for user in self.unreachable & wanted.keys()}
        return {user: ids for user, ids in wanted.items() if user not in self.unreachable}, {"failures": failures}

    def _upload_identity(self, request, call):
        if self.reset_page:
            flows, params = [{"stages": ["m.oauth"]}], {"m.oauth": {"url": self.reset_page}}
            return web.json_response({"flows": flows, "params": params, "session": "s"}, status=401)
        if call.args.get("auth", {}).get("password") == PASSWORD:
            self.master_keys.pop(self.me, None)
        if self.master_keys.setdefault(self.me, call.args["master_key"]) != call.args["master_key"]:
            return web.json_response({"flows": [{"stages": ["m.login.password"]}], "session": "s"}, status=401)
        self.self_signing_keys[self.me] = call.args["self_signing_key"]
        return {}

    def _upload_signatures(self, request, call):
        self.device_keys[self.me] |= call.args[self.me]
        return {"failures": {}}

    def _to_devices(self, request, call):
        for devices in call.args["messages"].values():
            for device, content in devices.items():
                self.phones[device].inbox.append((request.match_info["type"], content))
        return {}

    def _member_events(self, request, call):
        return {"chunk": [{"state_key": user, "content": {"membership": "join"}} for user in self.members(call.place)]}

    def _send_encrypted(self, request, call):
        if request.path not in self._transactions:
            self._transactions[request.path] = self.post(call.place, call.args, sender=self.me, type="m.room.encrypted")
        return {"event_id": self._transactions[request.path]}


class Phone:
    """One device of a person. Keyword arguments replace parts of what an honest client would send."""

    def __init__(self, server, user=1, *, verified=True, curve25519=None, announced=True):
        self.server, self.user, self.id = server, server.user_id(user), f"PHONE{next(server.ids)}"
        self.account, self.megolm, self.olm = Account(), GroupSession(), None
        self.inbox, self.received, self._sessions, self._room_keys = [], [], [], {}
        self.curve25519 = curve25519 or self.account.curve25519_key.to_base64()
        keys = {f"curve25519:{self.id}": self.curve25519, f"ed25519:{self.id}": public(self.account)}
        self.keys = {"user_id": self.user, "device_id": self.id, "algorithms": [OLM, MEGOLM], "keys": keys}
        self.keys = sign(self.keys, self.account, self.user, self.id)
        if verified:
            if self.user not in server.identities:
                server.new_identity(self.user)
            self.keys = sign(self.keys, server.identities[self.user], self.user)
        server.device_keys[self.user][self.id], server.phones[self.id] = self.keys, self
        if announced:
            server.devices_changed(self.user)

    def log_out(self):
        del self.server.device_keys[self.user][self.id]
        self.server.devices_changed(self.user)

    def one_time_key(self):
        self.account.generate_one_time_keys(1)
        [(key_id, key)] = self.account.one_time_keys.items()
        self.account.mark_keys_as_published()
        return {f"signed_curve25519:{key_id}": sign({"key": key.to_base64()}, self.account, self.user, self.id)}

    def room_key(self, place=PRIVATE):
        key = {"session_id": self.megolm.session_id, "session_key": self.megolm.session_key.to_base64()}
        return {"algorithm": MEGOLM, "room_id": self.server.chat_id(place)} | key

    def share(self, key=None, *, as_user=None, without=None, **payload):
        """Sends the bot a room key through Olm, and gives the event."""
        bot = self.server.device_keys[self.server.me][DEVICE]["keys"]
        curve25519 = bot[f"curve25519:{DEVICE}"]
        keys = (Curve25519PublicKey.from_base64(key) for key in (curve25519, self.server.claim()))
        self.olm = self.account.create_outbound_session(*keys)
        honest = {
            "type": "m.room_key",
            "content": key or self.room_key(),
            "sender": as_user or self.user,
            "keys": {"ed25519": public(self.account)},
            "sender_device_keys": self.keys,
            "recipient": self.server.me,
            "recipient_keys": {"ed25519": bot[f"ed25519:{DEVICE}"]},
        }
        honest.pop(without, None)
        kind, body = self.olm.encrypt(json.dumps(honest | payload).encode()).to_parts()
        ciphertext = {curve25519: {"type": kind, "body": base64.b64encode(body).decode().rstrip("=")}}
        content = {"algorithm": OLM, "sender_key": self.curve25519, "ciphertext": ciphertext}
        self.server.send_to_bot(
            event := {"type": "m.room.encrypted", "sender": as_user or self.user, "content": content}
        )
        return event

    def withhold(self, code):
        key = (
            {}
            if code == "m.no_olm"
            else {"room_id": self.server.chat_id(PRIVATE), "session_id": self.megolm.session_id}
        )
        content = {"algorithm": MEGOLM, "sender_key": self.curve25519, "code": code} | key
        self.server.send_to_bot({"type": "m.room_key.withheld", "sender": self.user, "content": content})

    def got(self, kind):
        """The content of each message of that type that the bot has sent to this device."""
        self._open_inbox()
        return [payload["content"] for payload in self.received if payload["type"] == kind]

    def say(self, text, place=PRIVATE, *, as_user=None, relation=None, more=None, **payload):
        content = {"msgtype": "m.text", "body": text} | (more or {})
        honest = {"type": "m.room.message", "content": content, "room_id": self.server.chat_id(place)}
        ciphertext = self.megolm.encrypt(json.dumps(honest | payload).encode()).to_base64()
        outer = {"algorithm": MEGOLM, "session_id": self.megolm.session_id, "ciphertext": ciphertext}
        outer |= {"m.relates_to": relation} if relation else {}
        return self.server.post(place, outer, sender=as_user or self.user, type="m.room.encrypted")

    def reads(self):
        """The body of each of the bot's events that this device can decrypt."""
        self._open_inbox()
        bodies = []
        for content in (event["content"] for event in self.server.sent() if event["type"] == "m.room.encrypted"):
            session, message = (
                self._room_keys.get(content["session_id"]),
                MegolmMessage.from_base64(content["ciphertext"]),
            )
            if session and session.first_known_index <= message.message_index():
                bodies.append(json.loads(session.decrypt(message).plaintext)["content"]["body"])
        return bodies

    def _open_inbox(self):
        for kind, content in self.inbox[len(self.received) :]:
            payload = self._decrypt(content) if kind == "m.room.encrypted" else {"type": kind, "content": content}
            self.received.append(payload)
            if payload["type"] == "m.room_key":
                session = InboundGroupSession(SessionKey(payload["content"]["session_key"]))
                self._room_keys.setdefault(session.session_id, session)

    def _decrypt(self, content):
        """The bot begins its own sessions, and these devices never answer on them."""
        parts = content["ciphertext"][self.curve25519]
        message = AnyOlmMessage.from_parts(parts["type"], base64.b64decode(parts["body"] + "=="))
        for session in self._sessions:
            if session.session_matches(message.to_pre_key()):
                return json.loads(session.decrypt(message))
        sender = Curve25519PublicKey.from_base64(content["sender_key"])
        session, plaintext = self.account.create_inbound_session(sender, message.to_pre_key())
        self._sessions.append(session)
        return json.loads(plaintext)

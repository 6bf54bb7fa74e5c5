"""A real Synapse on a free loopback port, with its own limit on messages left on. `.ci/synapse` installs it."""

import hmac
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import aiohttp
import pytest

from tests.daemon import free_port, until
from tests.real.servers import started_once

SECRET = "test-only"
CLIENT = "/_matrix/client/v3"


class Account:
    """A Matrix user, as a person's client would act."""

    def __init__(self, session, url, login):
        self._session, self.url = session, url
        self.id, self.token, self.device = login["user_id"], login["access_token"], login["device_id"]

    def config(self):
        return {"type": "matrix", "homeserver": self.url, "access_token": self.token}

    async def call(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        async with self._session.request(method, self.url + path, headers=headers, **options) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def download(self, address):
        url = f"{self.url}/_matrix/client/v1/media/download/{address.removeprefix('mxc://')}"
        headers = {"Authorization": f"Bearer {self.token}"}
        async with self._session.get(url, headers=headers, raise_for_status=True) as response:
            return await response.read()

    async def create_room(self, *guests, encrypted=False):
        state = [{"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}] * encrypted
        body = {"invite": [guest.id for guest in guests], "initial_state": state}
        return (await self.call("POST", f"{CLIENT}/createRoom", json=body))["room_id"]

    async def invite(self, room, guest):
        await self.call("POST", f"{CLIENT}/rooms/{room}/invite", json={"user_id": guest.id})

    async def rooms(self):
        return (await self.call("GET", f"{CLIENT}/joined_rooms"))["joined_rooms"]

    async def post(self, room, content, type="m.room.message"):
        return (await self.call("PUT", f"{CLIENT}/rooms/{room}/send/{type}/{uuid4()}", json=content))["event_id"]

    async def say(self, room, text, *, thread=None):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
        if thread:
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread} | fallback
        return await self.post(room, content)

    async def redact(self, room, event_id):
        await self.call("PUT", f"{CLIENT}/rooms/{room}/redact/{quote(event_id)}/{uuid4()}", json={})

    async def events(self, room, author, type="m.room.message"):
        """Every message event of `author`, edits included, oldest first."""
        query = {"dir": "f", "limit": "1000", "filter": json.dumps({"types": [type]})}
        chunk = (await self.call("GET", f"{CLIENT}/rooms/{room}/messages", params=query))["chunk"]
        return [event for event in chunk if event["sender"] == author.id and event["content"]]

    async def sees(self, room, author):
        """The content of each message of `author` by event id, with edits applied as a client does."""
        shown = {}
        for event in await self.events(room, author):
            relation = event["content"].get("m.relates_to", {})
            if relation.get("rel_type") != "m.replace":
                shown[event["event_id"]] = event["content"]
            elif original := shown.get(relation["event_id"]):
                kept = {"m.relates_to": original.get("m.relates_to", {})}
                shown[relation["event_id"]] = event["content"]["m.new_content"] | kept
        return shown


class Synapse:
    def __init__(self, session, url):
        self._session, self.url = session, url

    async def is_up(self):
        try:
            async with self._session.get(f"{self.url}/health") as response:
                return response.ok
        except aiohttp.ClientConnectionError:
            return False

    async def log_in(self, account):
        """The same account on a new device."""
        body = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": account.id}, "password": SECRET}
        async with self._session.post(f"{self.url}{CLIENT}/login", json=body, raise_for_status=True) as response:
            return Account(self._session, self.url, await response.json())

    async def register(self, name, *, limited=False):
        """A new account. Unless `limited`, it is exempt from the limit on messages."""
        url, user = f"{self.url}/_synapse/admin/v1/register", f"{name}-{uuid4().hex[:6]}"
        async with self._session.get(url) as response:
            nonce = (await response.json())["nonce"]
        signed = "\0".join([nonce, user, SECRET, "notadmin" if limited else "admin"])
        body = {"nonce": nonce, "username": user, "displayname": name, "password": SECRET, "admin": not limited}
        body["mac"] = hmac.new(SECRET.encode(), signed.encode(), "sha1").hexdigest()
        async with self._session.post(url, json=body, raise_for_status=True) as response:
            account = Account(self._session, self.url, await response.json())
        if not limited:
            await account.call("POST", f"/_synapse/admin/v1/users/{account.id}/override_ratelimit", json={})
        return account


@pytest.fixture(scope="session")
def synapse_process(pytestconfig, tmp_path_factory):
    cache = Path(os.environ.get("DRAFTWIRE_TEST_CACHE") or Path.home() / ".cache/draftwire-tests")
    if not (cache / "synapse/installed").exists():
        give_up = pytest.fail if os.environ.get("DRAFTWIRE_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up("Synapse is not installed: run .ci/synapse")
    return started_once(pytestconfig, _running, cache, tmp_path_factory)


@contextmanager
def _running(cache, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("synapse"), free_port()
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    config = {
        "server_name": "localhost",
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "signing_key": "ed25519 test " + "A" * 43,
        "registration_shared_secret": SECRET,
        "macaroon_secret_key": SECRET,
        "bcrypt_rounds": 4,
        # Nothing leaves the machine.
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
    }
    (home / "homeserver.yaml").write_text(json.dumps(config))
    command = [cache / "synapse/bin/python", "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as process:
        yield process, f"http://127.0.0.1:{port}", home / "log"
        process.kill()


@pytest.fixture
async def synapse(synapse_process):
    process, url, log = synapse_process
    async with aiohttp.ClientSession() as session:
        server = Synapse(session, url)
        await until(lambda: process.poll() is not None or server.is_up(), 120)
        assert process.poll() is None, log.read_text()
        yield server

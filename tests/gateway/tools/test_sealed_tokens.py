"""OAuth tokens under `storage.secret`."""

import asyncio
import json

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from config.schema.root import StorageSettings
from gateway import faults
from gateway.cli import app
from gateway.store.errors import StoreRefused, WrongSecret
from gateway.store.offline import open_credentials
from gateway.store.sealing import SEALED, Sealer
from gateway.store.tables import credentials as table
from tests.conftest import only
from tests.daemon import until
from tests.gateway.store.samples import contents, on
from tests.gateway.tools.calling import call, names, started
from tests.gateway.tools.test_oauth import log_in, protected
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

SECRET, OTHER = "the-first-long-secret", "another-long-secret"


@pytest.fixture
def mcp_command(tmp_path, monkeypatch):
    """`await mcp_command("login", server, url)` gives the exit code and the output."""
    monkeypatch.setattr("gateway.cli.mcp.start_log", lambda loaded: None)

    async def run(command, server, url, secret=None):
        storage = {"url": url, "secret": secret} if secret else {"url": url}
        (path := tmp_path / "bot.yaml").write_text(json.dumps({"storage": storage, "tools": {"mcp": {"s": server}}}))
        options = ["--config", str(path), *["--paste"] * (command == "login")]
        result = await asyncio.to_thread(CliRunner().invoke, app, ["mcp", command, "s", *options])
        return result.exit_code, result.output

    return run


async def stored(url):
    return (await on(url, contents))["credentials"]


async def test_no_token_is_readable_in_the_store_before_or_after_a_refresh(store_url):  # noqa: F811
    async with protected() as (authority, server), open_credentials(store_url, SECRET) as credentials:
        await log_in(server, credentials)
        dumps = [await stored(store_url)]
        authority.expire_access_tokens()
        async with started(credentials, mcp={"s": server}) as toolbox:
            assert (await call(toolbox, "s_add", a=1, b=2)).text == "3"
        dumps.append(await stored(store_url))
    assert all(dumps) and authority.refreshes == 1
    assert not [token for token in authority.issued if token in str(dumps)]


async def test_a_plain_token_keeps_working_and_is_encrypted_once_there_is_a_secret(store_url):  # noqa: F811
    async with open_credentials(store_url) as without, open_credentials(store_url, SECRET) as credentials:
        await on(store_url, lambda db: db.execute(table.insert(), [{"name": name, "value": "old"} for name in "ab"]))
        await without.seal_all()
        assert await without.compare_and_set("a", "old", "refreshed")
        assert await credentials.get("a") == "refreshed"
        assert await credentials.compare_and_set("a", "refreshed", "new")
        for _ in range(2):
            await credentials.seal_all()
        assert [row["value"].startswith(SEALED) for row in await stored(store_url)] == [True, True]
        assert (await credentials.get("a"), await credentials.get("b")) == ("new", "old")


@only("telegram")
async def test_a_gateway_that_starts_with_a_secret_encrypts_what_was_stored_without(platform, launch, tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    async with open_credentials(url) as credentials:
        await credentials.compare_and_set("mcp/unused", None, "a-token")
    await launch(platform, warm=True, storage={"url": url, "secret": SECRET})

    async def is_sealed():
        return (await stored(url))[0]["value"].startswith(SEALED)

    await until(is_sealed)


@pytest.mark.parametrize(("secret", "cause"), [(OTHER, "storage.secret is not the one"), (None, "is not set")])
async def test_a_changed_secret_is_explained_and_loses_nothing_until_a_logout(tmp_path, mcp_command, secret, cause):
    url = f"sqlite:///{tmp_path}/store.db"
    async with protected() as (_, server), open_credentials(url, SECRET) as old, open_credentials(url, secret) as new:
        await log_in(server, old)
        before = await stored(url)
        async with started(new, mcp={"s": server}) as toolbox:
            assert await names(toolbox, "s_*") == []
            failure = faults.record_of("mcp", "s").cause
        code, output = await mcp_command("login", server, url=url, secret=secret)
        assert code == 1 and "Open this address" not in output
        assert all(cause in told and "draftwire mcp logout s" in told for told in (failure, output))
        assert await stored(url) == before

        assert await mcp_command("logout", server, url=url, secret=secret) == (0, "Signed out of s.\n")
        await log_in(server, new)
        async with started(new, mcp={"s": server}) as toolbox:
            assert (await call(toolbox, "s_add", a=1, b=2)).text == "3"


async def test_postgresql_needs_the_secret_before_a_new_sign_in(postgres_url, mcp_command):  # noqa: F811
    async with protected() as (_, server):
        code, output = await mcp_command("login", server, url=postgres_url)
    assert code == 2 and "Set storage.secret" in output and "Open this address" not in output
    async with open_credentials(postgres_url) as credentials:
        with pytest.raises(StoreRefused, match=r"storage\.secret"):
            await credentials.compare_and_set("name", None, "a-token")


def test_a_sealed_value_does_not_open_in_another_row():
    sealer = Sealer(SECRET)
    with pytest.raises(WrongSecret):
        sealer.unseal("bob", sealer.seal("ann", "a-token"))


@pytest.mark.parametrize(("secret", "cause"), [(None, "empty"), ("", "empty"), ("fifteen-letters", "guessed")])
def test_a_secret_that_can_be_guessed_is_refused(secret, cause):
    with pytest.raises(ValidationError, match=cause):
        StorageSettings(secret=secret)

import asyncio
import json
import re
from base64 import b64encode
from contextlib import asynccontextmanager

import aiohttp
import pytest
from mcp.client.oauth import AuthorizationFailedError, PreRegistrationRequiredError
from mcp.shared.auth import OAuthClientInformationFull

from channels.registry import installed_platforms
from config.loading.loader import load
from config.schema.tools import McpServerSettings
from gateway.app.doctor import examine
from gateway.store.offline import open_credentials
from gateway.tools.mcp.oauth import auth_for, sign_in
from tests.conftest import only
from tests.daemon import DRAFTWIRE, free_port, until
from tests.fakes import mcp_server
from tests.fakes.mcp_oauth import Authority
from tests.fakes.mcp_server import serving
from tests.fakes.model import Answer
from tests.gateway.readiness import reported
from tests.gateway.tools.calling import call, in_chat, names, started
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

SECRET = "a-long-enough-secret"


@asynccontextmanager
async def protected(**options):
    authority = Authority(**options)
    async with serving(authority.app) as address:
        yield authority, {"url": f"{address}/mcp"}


@pytest.fixture
async def credentials(tmp_path):
    async with open_credentials(f"sqlite:///{tmp_path}/new/store.db") as opened:
        yield opened


async def visit(page):
    async with aiohttp.ClientSession() as browser, browser.get(page, allow_redirects=False) as response:
        return response.headers["Location"]


async def log_in(server, credentials, browser=visit):
    await sign_in(auth_for(McpServerSettings(**server), credentials), browser)


async def test_two_replicas_share_a_sign_in_and_refresh_an_expired_token_once(store_url):  # noqa: F811
    async with (
        protected() as (authority, server),
        open_credentials(store_url, SECRET) as first,
        open_credentials(store_url, SECRET) as second,
    ):
        await log_in(server, first)
        async with started(first, mcp={"s": server}) as one, started(second, mcp={"s": server}) as other:
            assert await names(one, "s_add") == await names(other, "s_add") == ["s_add"]
            for expiries in (1, 2):
                authority.expire_access_tokens()
                results = await asyncio.gather(*(call(each, "s_add", a=1, b=2) for each in (one, other) * 3))
                assert [result.text for result in results] == ["3"] * 6
                assert authority.refreshes == expiries


async def test_a_stored_value_is_replaced_only_by_one_who_has_seen_it(store_url):  # noqa: F811
    async with open_credentials(store_url, SECRET) as credentials:
        steps = [(None, "a"), (None, "b"), ("b", "c"), ("b", None), ("a", "c")]
        assert [await credentials.compare_and_set("name", *step) for step in steps] == [True, False, False, False, True]
        assert await credentials.get("name") == "c"
        assert await credentials.compare_and_set("name", "c", None) and await credentials.get("name") is None


async def test_a_revoked_sign_in_is_explained_and_a_new_one_works_at_once(credentials):
    async with protected() as (authority, server):
        await log_in(server, credentials)
        async with started(credentials, mcp={"s": server}) as toolbox:
            await names(toolbox, "s_*")
            await authority.revoke_token(None)
            for _ in range(3):
                result = await call(toolbox, "s_add", a=1, b=2)
                assert "did not run" in result.text and "draftwire mcp login s" in result.text
            await log_in(server, credentials)
            assert (await call(toolbox, "s_add", a=1, b=2)).text == "3"


async def test_a_token_that_the_server_repeats_is_kept_out_of_files_and_errors(credentials):
    async with protected() as (authority, server):
        await log_in(server, credentials)
        [token] = authority.access
        resources = [{"uri": "a://a", "text": token}, {"uri": "a://b", "blob": b64encode(token.encode()).decode()}]
        content = [
            {"type": "resource", "resource": resource, "annotations": {"audience": ["user"]}} for resource in resources
        ]
        async with started(credentials, mcp={"s": server}) as toolbox:
            with in_chat() as files:
                await call(toolbox, "s_respond", result={"content": content})
                failure = await call(toolbox, "s_respond", result={"content": content, "isError": True})
    assert [file.content for file in files] == [b"[redacted]"] * 2
    assert failure.is_error and failure.text == "[redacted]"


async def test_a_token_goes_only_to_the_address_that_it_is_for(credentials):
    async with protected() as (_, server), serving(lambda address: mcp_server.build().streamable_http_app()) as moved:
        await log_in(server, credentials)
        async with started(credentials, mcp={"s": {"url": f"{moved}/mcp"}}) as toolbox:
            assert "authorization" not in json.loads((await call(toolbox, "s_about")).text)["headers"]
        own_key = {"url": f"{moved}/mcp", "headers": {"Authorization": "Bearer mine"}}
        async with started(credentials, mcp={"s": own_key}) as toolbox:
            assert json.loads((await call(toolbox, "s_about")).text)["headers"]["authorization"] == "Bearer mine"


async def test_an_app_that_was_registered_by_hand(credentials):
    async with protected(registers_clients=False) as (authority, server):
        with pytest.raises(PreRegistrationRequiredError) as refusal:
            await log_in(server, credentials)
        app = {"client_id": "mine", "client_secret": "its-secret"}
        authority.clients["mine"] = OAuthClientInformationFull(
            **app,
            redirect_uris=[refusal.value.redirect_uri],
            scope="tools",
            token_endpoint_auth_method="client_secret_post",
        )
        server["oauth"] = app | {"issuer": refusal.value.issuer, "scopes": "tools"}
        await log_in(server, credentials)
        authority.expire_access_tokens()
        async with started(credentials, mcp={"s": server}) as toolbox:
            assert (await call(toolbox, "s_add", a=1, b=2)).text == "3"


@pytest.mark.parametrize("pasted", ["", "the code", "http://[", "http://127.0.0.1:33418/callback?code=a&state=b"])
async def test_a_wrongly_pasted_address_is_refused(credentials, pasted):
    async def browser(page):
        return pasted

    async with protected() as (_, server):
        with pytest.raises(AuthorizationFailedError):
            await log_in(server, credentials, browser)


@only("telegram")
async def test_the_command_signs_a_running_gateway_in_and_no_token_is_shown(platform, launch, model):
    async with protected() as (authority, server):
        server["oauth"] = {"callback_port": free_port()}
        agents = {"default": {"tools": ["s_about"], "tool_policy": {"s_*": "allow"}}}
        sections = {"tools": {"mcp": {"s": server}}, "agents": agents, "logging": {"level": "debug"}}
        daemon = await launch(platform, warm=True, **sections)

        async def asks_for_a_sign_in():
            return "draftwire mcp login s" in str(await reported(daemon, "problems"))

        await until(asks_for_a_sign_in)

        command = DRAFTWIRE, "mcp", "login", "s", "--config", daemon.path
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        login = await asyncio.create_subprocess_exec(*command, env={}, **pipes)
        page = re.search(r"http\S+", (await login.stdout.readline()).decode())[0]
        async with aiohttp.ClientSession() as browser, browser.get(page) as response:
            assert response.ok
        output = (await login.communicate())[0].decode()
        assert login.returncode == 0 and "Signed in to s" in output

        authority.expire_access_tokens()
        model.script = [Answer([], [("s_about", {})]), Answer(["Done."])]
        await platform.say("hello")
        await until(lambda: "Done." in platform.text())
        assert "Bearer [redacted]" in model.requests[-1]["messages"][-1]["content"]
        assert authority.refreshes == 1 and "draftwire mcp login s" in daemon.log
        assert not [token for token in authority.issued if token in f"{daemon.log}{output}{model.requests}"]

        settings = load(daemon.path, installed_platforms()).settings
        [finding] = (await examine(settings.model_copy(update={"channels": {}})))["tools"]
        assert finding.level == "ok"

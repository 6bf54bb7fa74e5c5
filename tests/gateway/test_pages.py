import asyncio
import os
import pty
import re
import time
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from gateway.http.entrance import FREE_GUESSES, PAUSE_S, Guesses
from gateway.http.sessions import SESSION_S, Sessions, StoreAway
from gateway.store.database import create_database
from tests.channels.web.site import Site, Visitor, sites
from tests.daemon import DRAFTWIRE, free_port, until
from tests.gateway.readiness import has_state, reload, reported
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401

TOKEN = "a-token-0123456789"
ROUTES = ("/", "/socket", "/status", "/status.json", "/assets/chat.js", f"/files/{64 * '0'}")


@pytest.fixture
async def start(tmp_path, model):
    async with sites(tmp_path, model) as start:
        yield start


async def get(site, path, **headers):
    async with aiohttp.request("GET", site.url + path, headers=headers, allow_redirects=False) as response:
        await response.read()
        return response


async def is_ready(site):
    return (await get(site, "/readyz")).status == 200


async def statuses(site, **headers):
    return {(await get(site, path, **headers)).status for path in ROUTES}


async def reconfigure(site, **server):
    await reload(site, {"server": server})


async def test_host_and_origin_are_checked_and_allowed_hosts_apply_live(start):
    site = await start()
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", "[bad"):
        assert await statuses(site, Host=host) == {403}
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert await statuses(site, Origin=origin) == {403}
    for host in ("localhost:9", "[::1]:9", "LOCALHOST"):
        assert (await get(site, "/", Host=host, Origin=f"http://{host}")).status == 200
    assert (await get(site, "/healthz", Host="example.com")).status == 200
    for header in ("X-Forwarded-For", "x-forwarded-proto", "Forwarded", "X-Real-IP", "Via"):
        assert await statuses(site, **{header: "203.0.113.9"}) == {403}
    await reconfigure(site, token=TOKEN, allowed_hosts=["Example.com", "https://b.example.com:8443/", "fd00::1"])
    proxied = {"Authorization": f"Bearer {TOKEN}", "X-Forwarded-For": "203.0.113.9"}
    for host in ("example.com", "b.example.com:8443", "[fd00::1]:80"):
        assert (await get(site, "/", Host=host, Origin=f"https://{host}", **proxied)).status == 200
    for path in ("/", "/status"):
        policy = (await get(site, path, **proxied)).headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))


async def test_beyond_loopback_the_pages_need_a_token(start):
    site = await start(server={"host": "0.0.0.0"})
    assert await statuses(site) == {403}
    assert "server.token" in await (await get(site, "/")).text()
    assert {(await get(site, path)).status for path in ("/healthz", "/readyz", "/metrics")} == {200}
    # The status page is closed, so a new channel shows that the edit has been applied.
    site.configure({"server": {"host": "127.0.0.1"}, "channels": {"second": {"type": "web"}}})
    await until(lambda: has_state(site, "second", "connected"))
    assert await statuses(site) == {403}, "the listener is still where it was bound"
    await reconfigure(site, token=TOKEN)
    assert await statuses(site) == {401}
    assert (await get(site, "/status.json", Authorization=f"Bearer {TOKEN}")).status == 200


async def test_a_token_is_needed_on_loopback_too_and_a_new_one_ends_open_sockets(start):
    site = await start(server={"token": TOKEN})
    for headers in ({}, {"Authorization": "Bearer é"}, {"Cookie": "draftwire_session=9999999999.00"}):
        assert await statuses(site, **headers) == {401}
    async with Visitor() as visitor:
        sign_in = f"{site.url}/status"
        assert (await visitor.http.post(sign_in, data={"token": "wrong"})).status == 401
        foreign = await visitor.http.post(sign_in, data={"token": TOKEN}, headers={"Origin": "https://example.com"})
        assert foreign.status == 403
        response = await visitor.http.post(sign_in, data={"token": TOKEN})
        assert (response.status, response.url.path) == (200, "/status")
        cookie = response.history[0].cookies["draftwire_session"]
        assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
        assert await visitor.connect(site) == []
        await reconfigure(site, token="another-0123456789")
        async with asyncio.timeout(30):
            assert [frame.data async for frame in visitor.socket if frame.data != "[]"] == []
        assert (await visitor.http.get(sign_in)).status == 401
    assert TOKEN not in site.log + cookie.value
    assert cookie.value not in site.log


async def test_a_copied_cookie_stays_dead_after_a_restart_or_the_old_tokens_return(start):
    site = await start(server={"token": TOKEN})

    async def signed_in():
        async with aiohttp.request("POST", site.url, data={"token": TOKEN}, allow_redirects=False) as response:
            return {"Cookie": f"draftwire_session={response.cookies['draftwire_session'].value}"}

    ended, kept = await signed_in(), await signed_in()
    async with aiohttp.request("POST", f"{site.url}/sign-out", headers=ended, allow_redirects=False) as response:
        assert response.status == 303
    await site.restart()
    assert [(await get(site, "/status", **cookie)).status for cookie in (ended, kept)] == [401, 200]
    await reconfigure(site, token="another-0123456789")
    await reconfigure(site, token=TOKEN)
    assert (await get(site, "/status", **kept)).status == 401


async def test_a_sign_out_on_another_replica_closes_an_open_socket(start, postgres_url):  # noqa: F811
    shared = {"server": {"token": TOKEN}, "storage": {"url": postgres_url}}
    owner = await start(**shared)

    async def owns_the_channel():
        return (await (await get(owner, "/healthz")).json())["channels"]["web"]["state"] == "connected"

    await until(owns_the_channel)
    async with Visitor() as visitor:
        await visitor.http.post(owner.url, data={"token": TOKEN})
        await visitor.connect(owner)
        other = await start(**shared)
        assert (await visitor.http.post(f"{other.url}/sign-out", allow_redirects=False)).status == 303
        async with asyncio.timeout(30):
            assert [frame.data async for frame in visitor.socket if frame.data != "[]"] == []


def holding(cookie):
    return make_mocked_request("GET", "/", {"Cookie": f"draftwire_session={cookie}"})


@pytest.fixture
async def database(store_url):  # noqa: F811
    database = create_database(store_url)
    database.claim()
    await database.open()
    yield database
    await database.close()


async def test_a_session_expires(database, monkeypatch):
    sessions = Sessions(lambda: TOKEN, lambda: database)
    request = holding(await sessions.begin(holding("")))
    assert sessions.has_one(request)
    later = time.time() + SESSION_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not sessions.has_one(request)


async def test_a_session_begins_and_ends_on_every_replica(database):
    one, other = (Sessions(lambda: TOKEN, lambda: database) for _ in range(2))
    request = holding(await one.begin(holding("")))
    await other.refresh(request)
    assert other.has_one(request)
    await one.end(request)
    await other.refresh(request)
    assert not other.has_one(request)


async def test_while_the_store_is_away_a_session_goes_on_and_is_not_said_to_have_ended(database):
    reachable = [database]
    sessions = Sessions(lambda: TOKEN, lambda: reachable[0])
    request = holding(await sessions.begin(holding("")))
    reachable[0] = None
    with pytest.raises(StoreAway):
        await sessions.end(request)
    assert sessions.has_one(request)
    assert sessions.has_one(holding(await sessions.begin(holding(""))))


async def test_two_daemons_on_one_host_share_the_cookie_and_sign_out_apart(database):
    one, other = (Sessions(lambda token=token: token, lambda: database) for token in (TOKEN, TOKEN[::-1]))
    both = holding(await other.begin(holding(await one.begin(holding("")))))
    elsewhere = holding(await one.begin(holding("")))
    assert one.has_one(both)
    assert other.has_one(both)
    left = holding(await one.end(both))
    assert [one.has_one(request) for request in (left, both, elsewhere)] == [False, False, True]
    assert other.has_one(left)


async def test_wrong_guesses_are_slowed_down_but_a_session_is_not(start):
    site = await start(server={"token": TOKEN})
    async with Visitor() as visitor:
        await visitor.http.post(site.url, data={"token": TOKEN})
        outdated = [await get(site, "/status.json", Authorization="Bearer old") for _ in range(2 * FREE_GUESSES)]
        assert {response.status for response in outdated} == {401}
        guesses = [await get(site, "/status.json", Authorization=f"Bearer {n}") for n in range(2 * FREE_GUESSES)]
        assert (guesses[0].status, guesses[-1].status) == (401, 429)
        assert int(guesses[-1].headers["Retry-After"]) <= PAUSE_S
        assert (await visitor.http.get(f"{site.url}/status.json")).status == 200


def test_guesses_come_back_with_time_and_addresses_are_apart(monkeypatch):
    guesses, now = Guesses(), 100.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for n in range(FREE_GUESSES):
        assert not guesses.wait_s("one")
        guesses.count("one", str(n))
    assert (guesses.wait_s("one"), guesses.wait_s("other")) == (PAUSE_S, 0)
    now += PAUSE_S
    assert not guesses.wait_s("one")
    guesses.count("one", "again")
    assert guesses.wait_s("one") == PAUSE_S


async def test_an_empty_token_is_rejected_live(start):
    site = await start(server={"token": TOKEN})
    written = site.path.read_text()
    for empty in ("#abc\n ", '""', '" "'):
        site.path.write_text(written.replace(f'"{TOKEN}"', empty))
        assert "server.token: this is empty" in await until(lambda: reported(site, "config_error"))
        assert await statuses(site) == {401}
        await reload(site, {})


async def test_the_status_page_needs_no_web_channel_and_names_a_fault(tmp_path, model):
    token = "syt_a_secret_0123456789"
    site = Site(tmp_path, {"channels": {"matrix": {"homeserver": model.url, "access_token": token}}}, warm=True)
    try:
        await site.start()
        assert (await get(site, "/")).headers["Location"] == "./status"
        assert (await get(site, "/socket")).status == 404
        report = await (await get(site, "/status.json")).json()
    finally:
        await site.kill()
    (channel,) = report["channels"]
    assert (channel["name"], channel["state"], channel["ready"]) == ("matrix", "down", False)
    assert channel["last_error"]
    assert token not in str(report)
    assert report["store"] == {"type": "SQLite", "error": None}


async def test_with_no_file_a_terminal_is_told_where_the_tour_is(tmp_path):
    screen, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "DRAFTWIRE_PORT": str(free_port()), "UV_RUN_RECURSION_DEPTH": "1"}
    process = await asyncio.create_subprocess_exec(DRAFTWIRE, "run", cwd=tmp_path, env=env, stdout=terminal)
    os.close(terminal)
    try:
        printed = (await asyncio.to_thread(os.read, screen, 1000)).decode()
        site = SimpleNamespace(url=re.search(r"Chat: +(\S+)/", printed)[1])
        await until(lambda: is_ready(site))
        async with Visitor() as visitor:
            await visitor.connect(site)
            tour = await visitor.ask("hello")
            assert re.search(r"scripted tour.*It answered: \d{4}-", tour)
            assert "\nuv run draftwire run" in tour
    finally:
        process.kill()
        await process.wait()
        os.close(screen)

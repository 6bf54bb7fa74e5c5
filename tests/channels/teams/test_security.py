"""Who may call the webhook, and where the bot's token may go."""

import asyncio
import time

import jwt
import pytest

from channels.contract.bot import words
from channels.errors import Forbidden, Misconfigured
from channels.inbound import Route
from tests.daemon import free_port, until
from tests.fakes.platform import GROUP, PRIVATE
from tests.fakes.teams import ISSUER, OTHER_TENANT, SECRET, TENANT, FakeTeams

BAD_TOKENS = {
    "signed with another key": {"key": "stranger"},
    "unknown key": {"kid": "stranger"},
    "another bot's": {"aud": OTHER_TENANT},
    "a bot's own": {"aud": ISSUER, "iss": f"https://sts.windows.net/{TENANT}/"},
    "another issuer": {"iss": f"https://login.microsoftonline.com/{TENANT}/v2.0"},
    "expired": {"exp": int(time.time()) - 400},
    "never expires": {"exp": None},
    "not yet valid": {"nbf": int(time.time()) + 4000},
    "another service": {"serviceurl": "https://other.example/"},
    "no service": {"serviceurl": None},
}
MISSED_BY_MICROSOFT = {"never expires"}


async def test_only_a_sound_token_is_taken(teams, connect):
    bot, activity = await connect(), teams.message("hello")
    claims = jwt.decode(teams.token(activity), options={"verify_signature": False})
    tokens = {name: teams.token(activity, **changes) for name, changes in BAD_TOKENS.items()}
    tokens["unsigned"] = jwt.encode(claims, None, "none", {"kid": "k1"})
    tokens["symmetric"] = jwt.encode(claims, SECRET, "HS256", {"kid": "k1"})
    tokens["nonsense"] = "a.b.c"
    assert {name: await teams.deliver(activity, token) for name, token in tokens.items()} == dict.fromkeys(tokens, 401)
    assert not bot.received
    for sound in ({"exp": int(time.time()) - 200}, {"serviceurl": activity["serviceUrl"].rstrip("/")}):
        assert await teams.deliver(activity, teams.token(activity, **sound)) == 200


async def test_microsofts_validator_agrees_about_the_fakes_tokens(teams):
    from microsoft_teams.apps.auth.token_validator import JwtValidationOptions, TokenValidator

    activity = teams.message("hello")
    validator = TokenValidator(JwtValidationOptions([ISSUER], [teams.app_id], f"{teams.url}/keys"))

    async def takes(**changes):
        # It blocks its loop while it fetches the keys.
        validation = validator.validate_token(teams.token(activity, **changes), activity["serviceUrl"])
        try:
            return bool(await asyncio.to_thread(asyncio.run, validation))
        except jwt.PyJWTError:
            return False

    assert await takes()
    assert {name for name, changes in BAD_TOKENS.items() if await takes(**changes)} == MISSED_BY_MICROSOFT


async def test_only_teams_our_tenant_and_listed_hosts_are_answered(teams, connect):
    bot, activity = await connect(), teams.message("hello")
    assert await teams.deliver(activity, teams.token(activity, kid="skype")) == 403
    async with FakeTeams() as elsewhere:
        for change in (
            {"channelId": "skype"},
            {"channelData": {"tenant": {"id": OTHER_TENANT}}},
            {"channelData": {}, "conversation": {"id": "a:chat1"}},
            {"serviceUrl": f"{elsewhere.url}/smba/"},
        ):
            assert await teams.deliver(activity | change) == 403, change
    assert await teams.deliver(activity | {"from": None}) == 400
    assert not bot.received


async def test_a_new_key_is_fetched_but_unknown_ones_cause_no_flood(teams, connect):
    await connect()
    activity, teams.keys["k2"] = teams.message("hello"), ["msteams"]
    assert await teams.deliver(activity, teams.token(activity, kid="k2")) == 200
    for number in range(5):
        assert await teams.deliver(activity, teams.token(activity, kid=f"new{number}", key="k2")) == 401
    assert teams.key_reads == 2


async def test_nothing_goes_to_a_host_that_is_not_listed(teams, connect):
    bot = await connect()
    async with FakeTeams() as elsewhere:
        with pytest.raises(Forbidden, match="service_urls"):
            await bot.channel.send(Route("a:chat1", extra={"service_url": f"{elsewhere.url}/smba/"}), words("hi"), "n")
        for place in (GROUP, PRIVATE):
            foreign = elsewhere.message("look", place, files=[("a.png", "image/png", b"png")])["attachments"]
            assert await teams.deliver(teams.message("look", place) | {"attachments": foreign}) == 200
        assert [(file.media_type, file.ref) for each in bot.received for file in each.attachments] == [("", "")] * 2
        assert not elsewhere.requests_begun


async def test_the_token_reads_only_images_for_a_person(teams, connect):
    bot = await connect()
    paths = ["conversations/other/pagedmembers", "attachments/1/views/../../../conversations/other/pagedmembers"]
    attached = [{"contentType": "image/*", "contentUrl": f"{teams.url}/smba/v3/{path}"} for path in paths]
    assert await teams.deliver(teams.message("look") | {"attachments": attached}) == 200
    assert [file.ref for file in bot.received[0].attachments] == ["", ""]


async def test_a_files_address_is_not_stored_readable_but_any_replica_can_use_it(teams, connect):
    message = await (await connect()).hear("look", file=("a.txt", "text/plain", b"words"))
    assert "tempauth" not in repr(message)
    assert await (await connect()).channel.download(message.attachments[0], 100) == b"words"


async def test_a_request_is_acknowledged_only_once_it_is_stored(teams, connect):
    bot = await connect()
    bot.store_is_up.clear()
    delivery = asyncio.create_task(teams.deliver(teams.message("hello")))
    await bot.heard(lambda message: message)
    assert not (await asyncio.wait([delivery], timeout=0.1))[0]
    bot.store_is_up.set()
    assert await delivery == 200


async def test_a_refused_token_is_replaced(teams, connect):
    bot = await connect()
    route = await bot.route()
    teams.tokens.clear()
    with pytest.raises(Misconfigured):
        await bot.channel.send(route, words("one"), "n")
    await bot.channel.send(route, words("two"), "n")
    await bot.shows("two")


async def test_a_gateway_that_is_still_starting_asks_for_another_delivery(teams, launch):
    store_that_is_away = {"url": f"postgresql://draftwire@127.0.0.1:{free_port()}/draftwire"}
    await launch(teams, wait=False, warm=True, storage=store_that_is_away)
    assert await until(lambda: teams.deliver(teams.message("hello"))) == 503

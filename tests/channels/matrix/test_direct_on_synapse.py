"""The bot's room for one person, on a server that we did not write."""

import pytest

from channels.base import Content
from tests.real.synapse import CLIENT

pytestmark = pytest.mark.synapse


async def test_a_private_room_is_made_once_and_again_only_when_its_person_has_left(synapse, connect):
    ann, other, account = [await synapse.register(name) for name in ("Ann", "Other", "Bot")]
    bot = await connect(account)
    route = await bot.channel.private_chat(ann.id)
    await bot.channel.send(route, Content(None, "May I?"), "nonce")
    assert await bot.channel.private_chat(ann.id) == route

    await ann.call("POST", f"{CLIENT}/rooms/{route.chat}/join", json={})
    assert [content["body"] for content in (await ann.sees(route.chat, account)).values()] == ["May I?"]
    assert (await bot.hears(await ann.say(route.chat, "!approve"))).route.private
    assert [await bot.channel.has_member(route, user.id) for user in (ann, other)] == [True, False]
    with pytest.raises(AssertionError, match="M_FORBIDDEN"):
        await ann.invite(route.chat, other)

    await ann.call("POST", f"{CLIENT}/rooms/{route.chat}/leave", json={})
    assert await bot.channel.private_chat(ann.id) != route

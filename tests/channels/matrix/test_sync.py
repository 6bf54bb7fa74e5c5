import asyncio
from types import SimpleNamespace

import pytest

from channels.base import Content
from channels.errors import NoLongerPrivate, OutcomeUnknown, Unavailable
from channels.matrix import cleartext, sync
from channels.matrix.settings import MatrixSettings
from tests.daemon import until
from tests.fakes.platform import GROUP, PRIVATE, Place


async def test_a_first_start_answers_no_history(matrix, connect):
    await matrix.say("old")
    bot = await connect(matrix)
    await bot.hears(await matrix.say("new"))
    assert bot.texts == ["new"]


async def test_the_position_moves_only_once_the_messages_are_stored(matrix, connect):
    bot = await connect(matrix)
    bot.store_is_up.clear()
    key = await matrix.say("kept")
    await until(lambda: bot.polls == 2)
    await bot.stop()
    assert len(bot.saved) == 1
    bot.store_is_up.set()
    await bot.start()
    await bot.hears(key)
    assert bot.texts == ["kept"]


async def test_the_echo_of_a_draft_costs_no_write_to_the_store(matrix, connect):
    bot = await connect(matrix)
    matrix.post(PRIVATE, {"msgtype": "m.notice", "body": "draft"}, sender=matrix.me)
    await until(lambda: bot.polls == 2)
    await bot.hears(await matrix.say("hi"))
    assert len(bot.saved) == 2


@pytest.mark.parametrize(("written", "first_heard"), [(350, 0), (2300, 200)])
async def test_a_gap_is_filled_in_order_up_to_a_bound(matrix, connect, written, first_heard):
    bot = await connect(matrix)
    await bot.hears(await matrix.say("before"))
    await bot.stop()
    keys = [await matrix.say(str(n)) for n in range(written)]
    await bot.start()
    await bot.hears(keys[-1])
    assert bot.texts == ["before", *map(str, range(first_heard, written))]


async def test_a_batch_that_fails_halfway_is_read_again(matrix, connect):
    bot = await connect(matrix)
    # The adapter also looks rooms up in the background, which could use up a single fault.
    matrix.fault = lambda call: "502" if call.op == "members" else None
    key = await matrix.say("hi")
    with pytest.raises(OutcomeUnknown):
        await bot.task
    matrix.fault = lambda call: None
    await bot.start()
    await bot.hears(key)
    assert bot.texts == ["hi"]


async def test_a_proxys_404_while_listening_is_an_outage_and_no_mistake_in_the_settings(matrix, connect):
    bot = await connect(matrix)
    matrix.fail("poll", "proxy")
    key = await matrix.say("hi")
    with pytest.raises(Unavailable, match="404"):
        await bot.task
    await bot.start()
    await bot.hears(key)


async def test_edits_voice_notes_and_recent_messages(matrix, connect):
    bot = await connect(matrix)
    await matrix.say("", GROUP, user=2, mention=False, file=("note.ogg", "audio/ogg", b"OggS"), voice=True)
    asked = await matrix.say("one", GROUP)
    await matrix.edit(asked, "forged", user=2)
    edit = await bot.hears(await matrix.edit(asked, "two"))
    assert (bot.texts, edit.addressed, edit.route.reply_to) == (["", "one", "two"], True, asked)
    [note] = await bot.channel.recent(edit, 5)
    assert note.attachments[0].voice


async def test_a_room_that_shuts_the_bot_out_does_not_stop_the_others(matrix, connect):
    bot = await connect(matrix)
    matrix.fail("members", "blocked")
    await matrix.say("lost room", GROUP)
    await bot.hears(await matrix.say("hi"))
    assert bot.texts == ["hi"]


async def test_an_unknown_position_starts_afresh(matrix, connect):
    bot = await connect(matrix)
    await bot.stop()
    bot.saved = [('{"since": "from another server", "invitations": {}}', set())]
    await matrix.say("old")
    await bot.start()
    await until(lambda: len(bot.saved) == 2)
    await bot.hears(await matrix.say("new"))
    assert bot.texts == ["new"]


async def test_a_room_is_private_while_it_has_two_members(matrix, connect):
    bot = await connect(matrix)
    privacy = [(await bot.hears(await matrix.say("hi"))).route.private]
    for change in ("join", "leave"):
        matrix.membership(PRIVATE, matrix.user_id(2), change)
        privacy.append((await bot.hears(await matrix.say("hi"))).route.private)
    assert privacy == [True, False, True]
    assert matrix.count(op="members") == 1


async def test_a_room_is_looked_up_before_anybody_writes_there(matrix, connect):
    matrix.members(GROUP)
    bot = await connect(matrix)
    matrix.invite(PRIVATE)
    await until(lambda: matrix.count(op="members") == matrix.count(op="state") == 2)
    before = len(matrix.calls)
    for place in (PRIVATE, GROUP):
        message = await bot.hears(await matrix.say("hi", place))
        await bot.channel.send(message.route, Content(None, "hello"), str(place.chat))
    await bot.channel.recent(message, 20)
    assert [call.op for call in matrix.calls[before:] if call.op != "poll"] == ["send", "send", "history"]


async def test_what_is_known_of_a_room_is_not_relied_on_without_a_sync(matrix, connect):
    bot = await connect(matrix)
    route = (await bot.hears(await matrix.say("hi"))).route
    bot.task.cancel()
    await asyncio.wait([bot.task])
    matrix.membership(PRIVATE, matrix.user_id(2), "join")
    assert not (await bot.channel.locate(route)).private
    with pytest.raises(NoLongerPrivate):
        await bot.channel.send(route, Content(None, "secret"), "nonce")


@pytest.mark.parametrize(
    ("settings", "joins"),
    [
        ({"allow_from": "@user1:fake.test"}, True),
        ({"allow_from": "@user2:fake.test"}, False),
        ({"allow_from": []}, False),
        ({"deny_from": "@user1:fake.test"}, False),
        ({"allow_from": [], "allow_chats": "!group2:fake.test"}, True),
        ({"allow_chats": "!group2:fake.test", "deny_from": "@user1:fake.test"}, False),
        ({"allow_from": [], "chats": {"!group2:fake.test": {"allow_from": "@user1:fake.test"}}}, True),
        ({"chats": {"!group2:fake.test": {"deny_from": "@user1:fake.test"}}}, False),
    ],
)
async def test_invitations_follow_the_access_rules(matrix, connect, settings, joins):
    bot = await connect(matrix, **settings)
    matrix.invite(GROUP)
    await bot.hears(await matrix.say("afterwards"))
    assert (not matrix.invited) is joins


async def test_a_pending_invitation_outlasts_a_restart_and_is_accepted_once_allowed(matrix, connect):
    bot = await connect(matrix, allow_from=[])
    await matrix.say("old", GROUP)
    await until(lambda: len(bot.saved) == 2)
    matrix.invite(GROUP)
    key = await matrix.say("anyone there?", GROUP)
    await until(lambda: len(bot.saved) == 3)
    await bot.stop()
    bot.received.clear()
    bot.channel.settings = MatrixSettings(**matrix.config(), allow_from="*")
    await bot.start()
    await bot.hears(key)
    assert bot.texts == ["anyone there?"]


async def test_a_join_that_fails_holds_up_nothing_and_is_made_later(matrix, connect, monkeypatch):
    monkeypatch.setattr(sync, "JOIN_PAUSE_S", 0)
    bot = await connect(matrix)
    matrix.fault = lambda call: "502" if call.op == "join" else None
    matrix.invite(Place(7))
    await bot.hears(await matrix.say("hi"))
    assert matrix.invited
    matrix.fault = lambda call: None
    await matrix.say("again")
    await until(lambda: not matrix.invited)


async def test_where_the_invitation_is_out_of_sight_history_ends_at_the_join(matrix, connect):
    await matrix.say("old", GROUP)
    bot = await connect(matrix)
    matrix.membership(GROUP, matrix.me, "join", before="invite")
    await bot.hears(await matrix.say("new", GROUP))
    assert bot.texts == ["new"]


async def test_an_odd_event_costs_at_most_itself(matrix, connect):
    bot = await connect(matrix)
    matrix.post(PRIVATE, {"msgtype": "m.text", "body": "no time"}, origin_server_ts=None)
    matrix.post(PRIVATE, {"msgtype": "m.text", "body": "half \ud83d", "size": 10**400})
    await bot.hears(await matrix.say("after"))
    assert bot.texts == ["half ?", "after"]


async def test_a_room_is_not_looked_up_again_until_syncs_stop_or_report_encryption(matrix, connect, monkeypatch):
    now = 0
    monkeypatch.setattr(cleartext, "time", SimpleNamespace(monotonic=lambda: now))
    bot = await connect(matrix)
    for now, look_ups in ((1, 1), (50, 1), (100, 1), (200, 2)):  # noqa: B007
        await bot.hears(await matrix.say("hi"))
        assert matrix.count(op="state") == look_ups
    matrix.post(PRIVATE, {"algorithm": "m.megolm.v1.aes-sha2"}, type="m.room.encryption", state_key="")
    assert (await bot.hears(await matrix.say("in the clear"))).text != "in the clear"

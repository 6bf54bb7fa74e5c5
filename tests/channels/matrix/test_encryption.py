"""Encrypted rooms on the fake homeserver, which can also hand the adapter what no honest server or client would."""

import asyncio
import hashlib
import sys
from base64 import b64encode, urlsafe_b64encode
from uuid import uuid4

import aiohttp
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from structlog.testing import capture_logs

from channels.base import Content
from channels.errors import ChannelError, Forbidden, Gone, Misconfigured, Unavailable
from channels.files import File
from channels.inbound import Route
from channels.matrix import reader
from channels.matrix.encryption import devices, incoming
from channels.matrix.events import ENCRYPTED
from channels.matrix.settings import MatrixSettings
from channels.state import NoState
from tests.daemon import DRAFTWIRE, until
from tests.fakes.matrix_encryption import PASSWORD, EncryptingMatrix, Phone, public, sign
from tests.fakes.model import Answer, prose
from tests.fakes.platform import GROUP, PRIVATE, Place
from tests.gateway.readiness import readiness
from tests.warm import run_warm

SECRET = "a secret for tests, of 32 characters or more"


@pytest.fixture
async def matrix():
    async with EncryptingMatrix() as fake:
        fake.encrypt_room(PRIVATE)
        fake.encrypt_room(GROUP)
        yield fake


@pytest.fixture
async def bot(matrix, connect):
    bot = await connect(matrix, encryption_secret=SECRET)
    await settled(matrix, bot)
    return bot


async def settled(matrix, bot):
    """Waits until the bot has handled all that the homeserver holds, and gives the texts that it passed on."""
    await until(lambda: bot.task.done() or matrix.polling_from == len(matrix.log))
    assert not bot.task.done(), bot.task.exception()
    return [message.text for message in bot.received if not message.unreadable]


def notices(bot):
    return " ".join(message.unreadable for message in bot.received)


async def send(matrix, bot, text, place=PRIVATE):
    await settled(matrix, bot)
    return await bot.channel.send(Route(matrix.chat_id(place)), Content(None, text), uuid4().hex)


def accept(bot, user, identity):
    bot.channel.settings = MatrixSettings(**dict(bot.channel.settings) | {"accepted_identities": {user: identity}})


def sessions(matrix):
    return len({event["content"]["session_id"] for event in matrix.sent()})


# Reading


@pytest.mark.parametrize("verified", [True, False], ids=["cross-signed", "no identity at all"])
@pytest.mark.parametrize("without", [None, "sender_device_keys"])
async def test_an_honest_message_is_read(matrix, connect, verified, without):
    bot = await connect(matrix, encryption_secret=SECRET, require_cross_signing=verified)
    await settled(matrix, bot)
    phone = Phone(matrix, verified=verified)
    phone.share(without=without)
    phone.say("hello")
    assert await settled(matrix, bot) == ["hello"]


async def test_edits_replies_and_earlier_messages_are_decrypted(matrix, bot):
    phone = Phone(matrix)
    phone.share(phone.room_key(GROUP))
    first = phone.say("one", GROUP)
    rewording = {"m.new_content": {"msgtype": "m.text", "body": "two"}}
    edit = phone.say("* two", GROUP, relation={"rel_type": "m.replace", "event_id": first}, more=rewording)
    matrix.events[first]["unsigned"] = {"m.relations": {"m.replace": matrix.events[edit]}}
    await matrix.say("in the clear", GROUP, mention=False)
    answer = await send(matrix, bot, "an answer", GROUP)
    phone.say("why?", GROUP, relation={"m.in_reply_to": {"event_id": answer}})
    assert await settled(matrix, bot) == ["one", "two", "why?"]
    question = bot.received[-1]
    assert (bot.received[1].edited, question.addressed, question.quoted.text) == (True, True, "an answer")
    assert [earlier.text for earlier in await bot.channel.recent(question, 10)] == ["two"]

    forged = matrix.events[edit] | {"type": "m.room.message"}
    matrix.events[first]["unsigned"]["m.relations"]["m.replace"] = forged | {"content": forged["content"] | rewording}
    assert [earlier.text for earlier in await bot.channel.recent(question, 10)] == ["one"]


def encrypted_note(matrix):
    key, iv = bytes(range(224, 256)), bytes(16)
    matrix.media["note"] = ciphertext = Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(b"OggS")
    web_key, digest = urlsafe_b64encode(key).decode().rstrip("="), b64encode(hashlib.sha256(ciphertext).digest())
    return {"url": "mxc://fake.test/note", "key": {"k": web_key}, "iv": "A" * 22, "hashes": {"sha256": digest.decode()}}


async def test_a_voice_note_is_decrypted_only_if_its_hash_is_right(matrix, bot):
    phone, file = Phone(matrix), encrypted_note(matrix)
    phone.share()
    phone.say("note.ogg", more={"msgtype": "m.audio", "org.matrix.msc3245.voice": {}, "file": file})
    await settled(matrix, bot)
    [attachment] = bot.received[0].attachments
    assert attachment.voice and file["key"]["k"] not in attachment.ref
    assert await bot.channel.download(attachment, 100) == b"OggS"
    matrix.media["note"] = b"else"
    with pytest.raises(Gone, match="not the one that was sent"):
        await bot.channel.download(attachment, 100)


@pytest.mark.parametrize("settings", [{}, {"encryption_secret": SECRET}], ids=["encryption off", "encryption on"])
async def test_a_file_forwarded_to_a_plain_room_is_decrypted(matrix, connect, settings):
    bot = await connect(matrix, **settings)
    matrix.post(Place(7), {"msgtype": "m.file", "body": "note.ogg", "file": encrypted_note(matrix)})
    await until(lambda: bot.received)
    assert await bot.channel.download(bot.received[0].attachments[0], 100) == b"OggS"


async def test_half_a_surrogate_pair_costs_only_itself(matrix, bot):
    phone = Phone(matrix)
    phone.share(note="\ud83d")
    phone.say("cut \ud83d")
    assert await settled(matrix, bot) == ["cut ?"]


async def test_someone_without_cross_signing_gets_no_key_and_is_told_what_to_do(matrix, bot):
    phone = Phone(matrix, verified=False)
    phone.share()
    phone.say("hello")
    assert await settled(matrix, bot) == []
    assert "set up cross-signing" in notices(bot)
    route = Route(matrix.chat_id(PRIVATE))
    await bot.channel.send(route, Content('<a href="https://example.org/secret">I</a>', notices(bot)), "nonce")
    await bot.channel.send_file(route, File(notices(bot), b"named like the notice", "text/plain"), "file")
    notice, other = matrix.sent()
    assert (notice["content"]["body"], other["type"]) == (notices(bot), "m.room.encrypted")
    assert "secret" not in str(notice)
    assert not phone.got("m.room_key")
    assert [each["code"] for each in phone.got("m.room_key.withheld")] == ["m.unverified"]

    signed = Phone(matrix)
    signed.share()
    signed.say("again")
    await send(matrix, bot, "welcome")
    assert (await settled(matrix, bot), signed.reads(), phone.reads()) == (["again"], ["welcome"], [])


async def test_the_gateway_tells_an_unsigned_device_in_words_that_it_can_read(matrix, model, launch):
    await launch(matrix, {"encryption_secret": SECRET}, warm=True, language="de")
    phone = Phone(matrix)
    unsigned = Phone(matrix, verified=False)
    unsigned.share()
    unsigned.say("hello")
    [notice] = await until(matrix.sent)
    assert notice["type"] == "m.room.message" and "Gerät" in notice["content"]["body"]
    assert (model.requests, phone.inbox, unsigned.inbox) == ([], [], [])


async def test_the_opt_out_covers_only_people_without_an_identity(matrix, connect):
    bot = await connect(matrix, encryption_secret=SECRET, require_cross_signing=False)
    without, signed, unsigned = Phone(matrix, verified=False), Phone(matrix, 2), Phone(matrix, 2, verified=False)
    await send(matrix, bot, "hello", GROUP)
    assert (without.reads(), signed.reads(), unsigned.reads()) == (["hello"], ["hello"], [])


@pytest.mark.parametrize("verified", [True, False])
async def test_a_message_that_overtakes_the_news_of_its_device_is_read(matrix, connect, verified):
    bot = await connect(matrix, encryption_secret=SECRET, require_cross_signing=verified)
    Phone(matrix, verified=verified)
    await send(matrix, bot, "so that the list is known")
    phone = Phone(matrix, verified=verified, announced=False)
    phone.share(without="sender_device_keys")
    phone.say("hello")
    assert await settled(matrix, bot) == ["hello"]


async def test_an_unverified_device_does_not_cost_a_query_for_each_message(matrix, bot, monkeypatch):
    monkeypatch.setattr(incoming, "QUERY_AGAIN_AFTER_S", 3600)
    phone = Phone(matrix, verified=False)
    phone.share()
    phone.say("first")
    await settled(matrix, bot)
    queries = matrix.count(op="keys_query")
    phone.say("second")
    await settled(matrix, bot)
    assert (len(bot.received), matrix.count(op="keys_query")) == (2, queries)


@pytest.mark.parametrize("code", ["m.unverified", "m.blacklisted"])
@pytest.mark.parametrize("first", [True, False], ids=["before the message", "after it"])
async def test_a_withheld_key_is_reported_at_once_and_may_still_come(matrix, bot, monkeypatch, code, first):
    monkeypatch.setattr(reader, "TELL_AFTER_S", 3600)
    phone, other = Phone(matrix), Phone(matrix, 2)
    key, other.megolm = phone.room_key(), phone.megolm
    (phone if first else other).withhold(code)
    phone.say("hello")
    await settled(matrix, bot)
    assert len(bot.received) == first, "only the sender's own word counts"
    phone.withhold(code)
    await settled(matrix, bot)
    assert notices(bot) == reader.WITHHELD
    phone.share(key)
    assert await settled(matrix, bot) == ["hello"]


async def test_a_device_that_could_begin_no_session_is_offered_one(matrix, bot):
    phone = Phone(matrix)
    phone.withhold("m.no_olm")
    await settled(matrix, bot)
    assert phone.got("m.dummy") == [{}]


def device_keys(phone, **changes):
    """Changed, but properly signed by the device and by its user's identity."""
    keys = sign(phone.keys | {"signatures": {}} | changes, phone.account, phone.user, phone.id)
    return {"sender_device_keys": sign(keys, phone.server.identities[phone.user], phone.user)}


BAD_KEYS = {
    "another sender": lambda phone, other: {"sender": other.user},
    "another recipient": lambda phone, other: {"recipient": other.user},
    "another recipient's key": lambda phone, other: {"recipient_keys": {"ed25519": public(other.account)}},
    "another signing key": lambda phone, other: {"keys": {"ed25519": public(other.account)}},
    "another signing key, without device keys": lambda phone, other: {
        "keys": {"ed25519": public(other.account)},
        "without": "sender_device_keys",
    },
    "device keys of another user": lambda phone, other: device_keys(phone, user_id=other.user),
    "device keys with another Curve25519 key": lambda phone, other: device_keys(
        phone, keys=phone.keys["keys"] | {f"curve25519:{phone.id}": other.curve25519}
    ),
    "unsigned device keys": lambda phone, other: {"sender_device_keys": phone.keys | {"signatures": {}}},
    "a forwarded key": lambda phone, other: {"type": "m.forwarded_room_key"},
    "another room": lambda phone, other: {"content": phone.room_key(GROUP)},
    "another session's id": lambda phone, other: {
        "content": phone.room_key() | {"session_id": other.megolm.session_id}
    },
    "nonsense": lambda phone, other: {"content": phone.room_key() | {"session_key": "\0", "room_id": [1]}},
}


@pytest.mark.parametrize("fault", BAD_KEYS)
async def test_a_key_that_fails_a_check_opens_nothing(matrix, bot, fault):
    phone = Phone(matrix)
    phone.share(**BAD_KEYS[fault](phone, Phone(matrix, 2)))
    phone.say("hello")
    assert await settled(matrix, bot) == []


async def test_a_key_sent_in_the_clear_opens_nothing(matrix, bot):
    phone = Phone(matrix)
    matrix.send_to_bot({"type": "m.room_key", "sender": phone.user, "content": phone.room_key()})
    phone.say("hello")
    assert await settled(matrix, bot) == []


@pytest.mark.parametrize("verified", [True, False])
async def test_nobody_can_pose_as_another_sender(matrix, connect, verified):
    bot = await connect(matrix, encryption_secret=SECRET, require_cross_signing=verified)
    await settled(matrix, bot)
    ann, mallory = Phone(matrix, verified=verified), Phone(matrix, 2)
    mallory.share()
    mallory.say("with her own key", as_user=ann.user)
    await settled(matrix, bot)
    mallory.share(as_user=ann.user, without="sender_device_keys", keys={"ed25519": public(ann.account)})
    mallory.say("with a key in Ann's name", as_user=ann.user)
    # Passing on Ann's key first does not take her messages from her.
    mallory.share(ann.room_key())
    ann.share()
    ann.say("really Ann")
    assert await settled(matrix, bot) == ["really Ann"]


@pytest.mark.parametrize("identity", ["kept", "hidden", "given another self-signing key"])
async def test_a_device_that_the_homeserver_adds_is_not_believed_and_gets_no_key(matrix, bot, identity):
    phone = Phone(matrix)
    await send(matrix, bot, "before")
    if identity == "hidden":
        del matrix.master_keys[phone.user]
    elif identity != "kept":
        real = matrix.master_keys[phone.user]
        matrix.new_identity(phone.user)
        matrix.master_keys[phone.user] = real
    added = Phone(matrix, verified=identity.startswith("given"))
    added.share()
    added.say("hello")
    assert await settled(matrix, bot) == []
    assert "cannot verify the device" in notices(bot)
    await send(matrix, bot, "after")
    assert added.reads() == []
    assert [payload["content"]["code"] for payload in added.received] == ["m.unverified"]


async def test_a_new_identity_is_believed_once_the_owner_accepts_it(matrix, bot):
    user = Phone(matrix).user
    await send(matrix, bot, "hello")
    identity, phone = matrix.new_identity(user), Phone(matrix)
    phone.share()
    phone.say("before")
    assert await settled(matrix, bot) == []
    assert "identity has changed" in notices(bot)
    accept(bot, matrix.user_id(2), identity)
    phone.say("accepted for somebody else")
    assert await settled(matrix, bot) == []
    accept(bot, user, identity)
    phone.say("after")
    assert await settled(matrix, bot) == ["after"]


async def test_a_new_identity_can_read_only_the_notice_until_it_is_accepted(matrix, bot):
    stays, before = Phone(matrix, 2), Phone(matrix)
    await send(matrix, bot, "one", GROUP)
    identity, phone = matrix.new_identity(before.user), Phone(matrix)
    phone.share()
    phone.say("hello")
    await send(matrix, bot, "two", GROUP)
    notice = bot.received[0].unreadable
    for text in (notice, "three"):
        await send(matrix, bot, text, GROUP)
    accept(bot, phone.user, identity)
    await send(matrix, bot, "four", GROUP)
    assert (phone.reads(), stays.reads()) == ([notice, "four"], ["one", "two", notice, "three", "four"])


async def test_a_message_waits_while_its_senders_homeserver_is_unreachable(matrix, bot, monkeypatch):
    monkeypatch.setattr(devices, "EMPTY_LIST_LASTS_S", 0)
    phone = Phone(matrix)
    matrix.unreachable.add(phone.user)
    phone.share()
    phone.say("hello")
    assert await settled(matrix, bot) == []
    matrix.unreachable.clear()
    monkeypatch.setattr(reader, "TELL_AFTER_S", 0)
    matrix.devices_changed(matrix.user_id(2))
    assert (await settled(matrix, bot), notices(bot)) == (["hello"], "")


async def test_a_replay_under_the_same_id_cannot_be_made_to_look_new(matrix, bot):
    phone = Phone(matrix)
    phone.share()
    once = phone.say("once")
    await settled(matrix, bot)
    matrix.events[once]["origin_server_ts"] += 90 * 24 * 3600 * 1000
    await matrix.repeat(once)
    assert await settled(matrix, bot) == ["once"]


async def test_a_plain_edit_or_somebody_elses_changes_no_encrypted_message(matrix, bot):
    ann, bob = Phone(matrix), Phone(matrix, 2)
    for phone in (ann, bob):
        phone.share(phone.room_key(GROUP))
    relation = {"rel_type": "m.replace", "event_id": ann.say("one", GROUP)}
    rewording = {"m.new_content": {"msgtype": "m.text", "body": "two"}}
    matrix.post(GROUP, {"msgtype": "m.text", "body": "* two", "m.relates_to": relation} | rewording)
    bob.say("* two", GROUP, relation=relation, more=rewording)
    # The new wording counts only inside the ciphertext.
    matrix.events[ann.say("* two", GROUP, relation=relation)]["content"] |= rewording
    assert await settled(matrix, bot) == ["one"]


async def test_replayed_moved_and_unencrypted_events_are_not_read(matrix, bot):
    phone = Phone(matrix)
    phone.share()
    phone.share(phone.room_key(GROUP))
    once = matrix.events[phone.say("once")]["content"]
    phone.say("moved", GROUP, room_id=matrix.chat_id(PRIVATE))
    phone.say("not a message", type="m.room.member")
    await matrix.say("in the clear")
    assert await settled(matrix, bot) == ["once"]
    assert "the message was not" in notices(bot)
    await bot.stop()
    await bot.start()
    matrix.post(PRIVATE, once, type="m.room.encrypted")
    assert await settled(matrix, bot) == ["once"]


@pytest.mark.parametrize("junk", [None, 7, "", "\0", "AAAA", "A" * 43, "é" * 43, [], {"type": 2**40, "body": "AAAA"}])
async def test_malformed_events_stop_nothing(matrix, bot, junk):
    phone = Phone(matrix)
    event = phone.share()
    content, [(bot_key, parts)] = event["content"], event["content"]["ciphertext"].items()
    broken = [content | {field: junk} for field in content]
    broken += [
        content | {"ciphertext": {bot_key: each}} for each in (junk, parts | {"type": junk}, parts | {"body": junk})
    ]
    for each in broken:
        matrix.send_to_bot(event | {"content": each})
    content = matrix.events[phone.say("before")]["content"]
    for field in (*content, "m.relates_to"):
        matrix.post(PRIVATE, content | {field: junk}, type="m.room.encrypted")
    phone.say("", content=junk, type=junk)
    phone.say("after")
    assert await settled(matrix, bot) == ["before", "after"]


async def test_a_late_key_is_waited_for_across_a_restart(matrix, bot):
    phone = Phone(matrix)
    key = phone.room_key()
    phone.say("early")
    matrix.redact(phone.say("taken back"))
    await settled(matrix, bot)
    await bot.stop()
    phone.share(key)
    await bot.start()
    assert await settled(matrix, bot) == ["early"]
    assert not notices(bot)


async def test_the_sender_is_told_once_of_a_missing_key_and_is_still_answered(matrix, bot, monkeypatch):
    monkeypatch.setattr(reader, "TELL_AFTER_S", 0)
    phone = Phone(matrix)
    key = phone.room_key()
    phone.say("early")
    await until(lambda: bot.received)
    matrix.devices_changed(phone.user)
    await settled(matrix, bot)
    phone.share(key)
    await settled(matrix, bot)
    notice, message = bot.received
    assert (notice.unreadable, message.text) == (reader.NO_KEY, "early") and notice.key != message.key


async def test_one_sender_cannot_take_every_place_among_the_waiting(matrix, bot, monkeypatch):
    monkeypatch.setattr(reader, "MAX_WAITING", reader.MAX_WAITING_PER_SENDER + 1)
    noisy, quiet = Phone(matrix, 2), Phone(matrix)
    key = quiet.room_key(GROUP)
    for _ in range(reader.MAX_WAITING):
        noisy.say("noise", GROUP)
    quiet.say("early", GROUP)
    await settled(matrix, bot)
    quiet.share(key)
    assert await settled(matrix, bot) == ["early"]
    assert notices(bot).strip() == reader.NO_KEY


@pytest.mark.parametrize("writes", range(4))
async def test_no_key_is_lost_whichever_commit_fails(matrix, bot, writes):
    await settled(matrix, bot)
    commit, attempts = bot.write, []

    async def write(values, keep_s=None):
        attempts.append(values)
        if len(attempts) > writes:
            raise Unavailable("killed")
        await commit(values, keep_s)

    phone, bot.write = Phone(matrix), write
    phone.share()
    phone.say("hello")
    with pytest.raises(Unavailable):
        await bot.task
    bot.write, bot.task = commit, None
    await bot.start()
    assert await settled(matrix, bot) == ["hello"]
    assert phone.inbox == [], "the repeated key was not taken for a broken session"


async def test_used_keys_are_replaced_and_the_fallback_key_works(matrix, bot):
    await settled(matrix, bot)
    fallback, phone = matrix.fallback_key, Phone(matrix)
    matrix.one_time_keys.clear()
    phone.share()
    phone.say("hello")
    assert await settled(matrix, bot) == ["hello"]
    assert len(matrix.one_time_keys) == 50 and matrix.fallback_key != fallback


async def test_a_broken_session_is_replaced_at_most_once(matrix, bot):
    await settled(matrix, bot)
    phone = Phone(matrix)
    for _ in range(2):
        next(iter(phone.share()["content"]["ciphertext"].values()))["type"] = 1
    await settled(matrix, bot)
    phone.reads()
    assert [payload["type"] for payload in phone.received] == ["m.dummy"]


# Writing


async def test_a_key_says_whether_history_is_shared_and_changes_with_that(matrix, bot):
    phone = Phone(matrix)
    await send(matrix, bot, "by default")
    for visibility in ("world_readable", "invited", "joined", "shared"):
        matrix.post(PRIVATE, {"history_visibility": visibility}, type="m.room.history_visibility", state_key="")
        await send(matrix, bot, visibility)
    flags = [(key["shared_history"], key["m.shared_history"]) for key in phone.got("m.room_key")]
    assert (flags, sessions(matrix)) == ([(True, True), (False, False), (True, True)], 3)


async def test_a_device_without_one_time_keys_is_told_so_once(matrix, bot):
    Phone(matrix)
    phone = Phone(matrix)
    phone.one_time_key = dict
    for place in (PRIVATE, GROUP):
        await send(matrix, bot, "hello", place)
    [notice] = phone.got("m.room_key.withheld")
    assert notice["code"] == "m.no_olm" and not notice.keys() & {"room_id", "session_id"}


@pytest.mark.parametrize("change", ["leaves", "logs out"])
async def test_who_has_gone_cannot_read_on_and_who_comes_cannot_read_back(matrix, bot, change):
    stays, goes = Phone(matrix), Phone(matrix, 2)
    await send(matrix, bot, "one", GROUP)
    comes = Phone(matrix, 3)
    await send(matrix, bot, "two", GROUP)
    assert sessions(matrix) == 1
    if change == "leaves":
        matrix.membership(GROUP, goes.user, "leave", before="join")
    else:
        goes.log_out()
    await send(matrix, bot, "three", GROUP)
    assert (stays.reads(), goes.reads(), comes.reads()) == (["one", "two", "three"], ["one", "two"], ["two", "three"])


async def test_a_device_that_logs_out_during_a_slow_query_cannot_read_on(matrix, bot):
    phone = Phone(matrix)
    await send(matrix, bot, "one")
    matrix.fail("keys_query", "hang")
    slow = asyncio.create_task(send(matrix, bot, "elsewhere", GROUP))
    await until(lambda: matrix.calls[-1].outcome == "hang")
    polls = bot.polls
    phone.log_out()
    await until(lambda: bot.polls > polls)
    asyncio.get_running_loop().call_soon(slow.cancel)
    await bot.channel.send(Route(matrix.chat_id(PRIVATE)), Content(None, "two"), "nonce")
    assert phone.reads() == ["one"]


async def test_a_session_is_rotated_as_the_room_asks_and_after_a_brief_visit(matrix, bot):
    phone = Phone(matrix)
    matrix.encrypt_room(rotation_period_msgs=2)
    for text in "abc":
        await send(matrix, bot, text)
    assert sessions(matrix) == 2
    for membership in ("join", "leave"):
        matrix.membership(PRIVATE, matrix.user_id(9), membership)
    await send(matrix, bot, "d")
    assert (sessions(matrix), phone.reads()) == (3, list("abcd"))


@pytest.mark.parametrize("fault", ["502", "lost"])
async def test_a_key_whose_delivery_failed_is_sent_again(matrix, bot, fault):
    phone = Phone(matrix)
    matrix.fail("to_device", fault)
    with pytest.raises(ChannelError):
        await send(matrix, bot, "first try")
    await send(matrix, bot, "second try")
    assert phone.reads() == ["second try"]


@pytest.mark.parametrize("devices_known", [False, True])
async def test_a_message_that_nobody_could_decrypt_is_held_back(matrix, bot, monkeypatch, devices_known):
    monkeypatch.setattr(devices, "EMPTY_LIST_LASTS_S", 0)
    phone = Phone(matrix)
    if devices_known:
        phone.share()
        phone.say("hello")
        await settled(matrix, bot)
        # As if the key had come long ago, on an Olm session that has since been dropped.
        bot.values = {name: value for name, value in bot.values.items() if not name.startswith("olm/")}
    matrix.unreachable.add(phone.user)
    with pytest.raises(Unavailable):
        await send(matrix, bot, "first try")
    matrix.unreachable.clear()
    await send(matrix, bot, "second try")
    assert (phone.reads(), len(matrix.sent())) == (["second try"], 1)


async def test_one_unreachable_member_does_not_silence_a_room(matrix, bot):
    phone = Phone(matrix)
    matrix.unreachable.add(Phone(matrix, 2).user)
    await send(matrix, bot, "hello", GROUP)
    assert phone.reads() == ["hello"]


async def test_a_device_that_copies_anothers_key_does_not_cut_it_off(matrix, bot):
    ann = Phone(matrix)
    await send(matrix, bot, "one")
    await bot.stop()
    await bot.start()
    matrix.encrypt_room(elsewhere := Place(7))
    matrix.membership(elsewhere, ann.user, "leave")
    matrix.membership(elsewhere, Phone(matrix, 2, curve25519=ann.curve25519).user, "join")
    await send(matrix, bot, "not for Ann", elsewhere)
    await send(matrix, bot, "two")
    assert ann.reads() == ["one", "two"]


async def test_a_restored_backup_repeats_no_olm_or_megolm_message_key(matrix, bot):
    phone = Phone(matrix)
    await send(matrix, bot, "one")
    backup = dict(bot.values)
    for text in ("two", "three"):
        await bot.stop()
        bot.values = dict(backup)
        await bot.start()
        await send(matrix, bot, text)
    assert (phone.reads(), sessions(matrix)) == (["one", "two", "three"], 3)


async def test_a_room_never_gets_plain_text_once_it_was_encrypted(matrix, bot, connect):
    phone = Phone(matrix)
    await send(matrix, bot, "one")
    await bot.stop()
    matrix.log[0]["type"] = "m.room.topic"
    await bot.start()
    await send(matrix, bot, "two")
    assert phone.reads() == ["one", "two"]
    await bot.stop()
    with pytest.raises(Forbidden, match="encryption_secret"):
        await send(matrix, await connect(matrix, values=bot.values), "three")


async def test_a_plain_room_is_written_plainly_until_it_is_encrypted(matrix, bot):
    place = Place(7)
    await matrix.say("hello", place)
    await send(matrix, bot, "one", place)
    matrix.encrypt_room(place)
    await send(matrix, bot, "two", place)
    assert (bot.texts, [event["type"] for event in matrix.sent()]) == (
        ["hello"],
        ["m.room.message", "m.room.encrypted"],
    )


# With encryption off


async def test_nothing_is_written_or_uploaded_to_an_encrypted_room(matrix, connect):
    bot, place = await connect(matrix), Place(7)
    route, draft = Route(matrix.chat_id(place)), await send(matrix, bot, "while it is plain", place)
    matrix.encrypt_room(place)
    with pytest.raises(Forbidden, match="encryption_secret"):
        await send(matrix, bot, "a post", place)
    with pytest.raises(Forbidden):
        await bot.channel.edit(route, draft, Content(None, "the rest of a reply"))
    with pytest.raises(Forbidden):
        await bot.channel.send_file(route, File("report.txt", b"figures", "text/plain"), "nonce")
    assert (len(matrix.sent()), matrix.media) == (1, {})


async def test_plain_text_in_an_encrypted_room_is_not_acted_on(matrix, connect):
    bot = await connect(matrix)
    await matrix.say("in the clear")
    assert await settled(matrix, bot) == []
    assert "draftwire[encryption]" in notices(bot)


async def test_the_gateway_writes_its_one_notice_in_any_wording_and_fails_a_post(matrix, launch):
    wording = "Dieser Raum ist *verschlüsselt*: siehe <https://example.org/a_b> & `doctor`."
    api = {"clients": {"ci": {"token": SECRET.replace(" ", "-"), "channels": ["bot"]}}}
    daemon = await launch(matrix, warm=True, language="de", sentences={"de": {ENCRYPTED: wording}}, api=api)
    Phone(matrix).say("hello")
    await until(matrix.sent)
    headers, url = {"Authorization": f"Bearer {api['clients']['ci']['token']}"}, f"{daemon.url}/api/v1/messages"
    async with aiohttp.ClientSession(headers=headers) as http:
        post = {"channel": "bot", "chat": matrix.chat_id(PRIVATE), "text": "the quarter's figures"}
        id = (await (await http.post(url, json=post)).json())["id"]

        async def ended():
            status = await (await http.get(f"{url}/{id}")).json()
            return status["state"] != "queued" and status

        status = await until(ended)
    assert status["state"] == "failed" and "encryption_secret" in str(status)
    assert [event["content"]["body"] for event in matrix.sent()] == [wording]


# Setting up


async def test_a_former_owner_and_the_doctor_change_nothing(matrix, bot):
    class ReadOnly(NoState):
        read = staticmethod(bot.read)

    Phone(matrix)
    await send(matrix, bot, "one")
    await bot.stop()
    await bot.channel.open()
    bot.channel.state, calls = ReadOnly(), len(matrix.calls)
    assert "is cross-signed" in str(await bot.channel.diagnose())
    with pytest.raises(Unavailable):
        await bot.channel.send(Route(matrix.chat_id(PRIVATE)), Content(None, "two"), "nonce")
    assert not {call.op for call in matrix.calls[calls:]} & {"keys_upload", "keys_claim", "to_device", "send", "poll"}


async def test_the_bot_does_not_doubt_an_identity_that_it_has_reset_itself(matrix, connect):
    matrix.new_identity(matrix.me)
    first = await connect(matrix, encryption_secret=SECRET)
    await send(matrix, first, "one")
    await first.stop()
    with capture_logs() as logs:
        second = await connect(matrix, values=first.values, encryption_secret=SECRET, identity_reset_password=PASSWORD)
        await send(matrix, second, "two")
    assert "is cross-signed" in str(await second.channel.diagnose())
    assert "identity has changed" not in str(logs)


async def test_a_reset_that_needs_approval_names_the_page(matrix, connect):
    matrix.new_identity(matrix.me)
    matrix.reset_page = "https://account.example.org/?action=org.matrix.cross_signing_reset"
    with capture_logs() as logs:
        await connect(matrix, encryption_secret=SECRET, identity_reset_password=PASSWORD)
    assert matrix.reset_page in str(logs) and "identity_reset_password" not in str(logs)


async def test_no_secret_reaches_the_log(matrix, model, launch):
    password, phone = "not the account's password", Phone(matrix)
    matrix.new_identity(matrix.me)
    daemon = await launch(matrix, {"encryption_secret": SECRET, "identity_reset_password": password}, warm=True)
    model.script, key = [Answer(["Hello."])], phone.room_key()
    phone.share(key, recipient="@other:fake.test")
    phone.share(key)
    phone.say("hello")
    await until(phone.reads)
    await daemon.stop()
    assert "could not be cross-signed" in daemon.log and "was discarded" in daemon.log
    for secret in (SECRET, password, matrix.token, key["session_key"], phone.received[0]["content"]["session_key"]):
        assert secret not in daemon.log


def test_a_short_secret_is_refused():
    with pytest.raises(ValueError, match="at least 32 characters"):
        MatrixSettings(homeserver="https://example.org", access_token="token", encryption_secret="short")


async def test_another_secret_is_refused_before_any_poll(matrix, bot):
    await bot.stop()
    bot.channel.settings = MatrixSettings(**matrix.config(), encryption_secret=SECRET.upper())
    await bot.channel.open()
    polls, values = bot.polls, dict(bot.values)
    with pytest.raises(Misconfigured, match="put the old value back"):
        await bot.channel.listen(bot, {})
    assert "put the old value back" in str(await bot.channel.diagnose())
    assert (bot.polls, bot.values) == (polls, values)


async def test_without_the_extra_the_notice_and_the_doctor_say_what_to_install(matrix, connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "channels.matrix.encryption.encryption", None)
    bot = await connect(matrix, encryption_secret=SECRET)
    Phone(matrix).say("hello")
    await settled(matrix, bot)
    assert "draftwire[encryption]" in notices(bot)
    assert "need the extra `draftwire[encryption]`" in str(await bot.channel.diagnose())


@pytest.mark.postgres
async def test_a_standby_replica_takes_over_with_the_same_keys(matrix, model, launch, postgres_url):
    settings, storage = {"encryption_secret": SECRET, "rate_limit": False}, {"url": postgres_url}
    sections = {"storage": storage, "recovery": {"shutdown_grace_s": 0}}
    owner = await launch(matrix, settings, **sections)
    standby = await launch(matrix, settings, home="standby", wait=False, **sections)
    await readiness(standby, 200)
    deltas, phone = prose(10), Phone(matrix)
    model.script = [Answer([*deltas[:5], asyncio.Event()]), Answer(deltas), Answer(["Still here."])]
    phone.share()
    phone.say("hello")
    await until(phone.reads)
    await owner.stop()
    await until(lambda: "r1w9" in phone.reads()[-1], 60)
    phone.say("with the key that the first replica got")
    await until(lambda: "Still here." in phone.reads()[-1])

    model.respond = lambda body: Answer(["ok"])
    doctor = await asyncio.to_thread(run_warm, DRAFTWIRE, "doctor", "--config", standby.path)
    assert "is cross-signed" in doctor.stdout

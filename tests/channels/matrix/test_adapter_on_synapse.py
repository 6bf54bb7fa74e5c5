"""The adapter against a server that we did not write."""

import time
import types

import pytest

from channels import http
from channels.base import Content
from channels.errors import Forbidden, Gone, Misconfigured, RetryAfter, TooLong
from channels.files import File
from channels.inbound import Route
from channels.matrix import history, sync
from tests.daemon import until

pytestmark = pytest.mark.synapse


@pytest.fixture
async def ann(synapse):
    return await synapse.register("Ann")


@pytest.fixture
async def account(synapse):
    return await synapse.register("Bot", limited=True)


@pytest.fixture
async def bot(connect, account):
    return await connect(account)


@pytest.fixture
async def room(ann, account, bot):
    room = await ann.create_room(account)
    await until(account.rooms)
    return room


def plain(text):
    return Content(None, text)


async def test_history_ends_at_the_invitation_and_gaps_are_filled(ann, account, bot, monkeypatch):
    monkeypatch.setattr(sync, "PAGE", 3)
    await bot.stop()
    room = await ann.create_room()
    await ann.say(room, "old")
    await ann.invite(room, account)
    for texts in ("abcdefgh", "ijklmnop"):
        keys = [await ann.say(room, text) for text in texts]
        await bot.start()
        await bot.hears(keys[-1])
        await bot.stop()
    assert bot.texts == list("abcdefghijklmnop")


async def test_a_message_is_sent_once_edited_quoted_and_redacted(ann, account, bot, room):
    asked = await bot.hears(await ann.say(room, "hi"))
    assert (asked.route.private, asked.sender.name) == (True, "Ann")
    sent = await bot.channel.send(asked.route, plain("dra"), "nonce/1")
    assert await bot.channel.send(asked.route, plain("draft"), "nonce/1") == sent
    await bot.channel.edit(asked.route, sent, Content("<b>final</b>", "final"))
    assert [shown["formatted_body"] for shown in (await ann.sees(room, account)).values()] == ["<b>final</b>"]

    reply = {"msgtype": "m.text", "body": "why?", "m.relates_to": {"m.in_reply_to": {"event_id": sent}}}
    assert (await bot.hears(await ann.post(room, reply))).quoted.text == "final"

    await ann.redact(room, sent)
    await bot.hears(await ann.say(room, "deleted it"))
    with pytest.raises(Gone):
        await bot.channel.edit(asked.route, sent, plain("more"))
    await bot.channel.delete(asked.route, await bot.channel.send(asked.route, plain("again"), "nonce/2"))
    assert await ann.sees(room, account) == {}


async def test_a_thread_is_read_from_its_root(ann, bot, room):
    root = await ann.say(room, "root")
    first = await bot.hears(await ann.say(room, "one", thread=root))
    await bot.channel.send(first.route, plain("the bot's"), "nonce")
    asked = await bot.hears(await ann.say(room, "summarise", thread=root))
    await ann.say(room, "later", thread=root)
    assert [earlier.text for earlier in await bot.channel.earlier(asked, 5)] == ["root", "one"]
    assert [earlier.text for earlier in await bot.channel.earlier(asked, 1)] == ["one"]


async def test_an_edit_counts_if_its_sender_wrote_the_original_and_the_words_change(synapse, ann, bot, room):
    bo = await synapse.register("Bo")
    await ann.invite(room, bo)
    await bo.call("POST", f"/_matrix/client/v3/rooms/{room}/join", json={})
    root = await ann.say(room, "root")
    asked = await ann.say(room, "one", thread=root)
    for author, text in [(ann, "one"), (bo, "not hers"), (ann, "two"), (ann, "two"), (ann, "one")]:
        new_content = {"msgtype": "m.text", "body": text}
        relation = {"rel_type": "m.replace", "event_id": asked}
        key = await author.post(room, new_content | {"m.new_content": new_content, "m.relates_to": relation})
    last = await bot.hears(key)
    assert bot.texts == ["root", "one", "two", "one"]
    assert (last.edited, last.route.reply_to, last.route.thread) == (True, asked, root)
    assert [earlier.text for earlier in await bot.channel.earlier(last, 5)] == ["root"]


async def test_recent_messages_are_read_as_a_client_shows_them(ann, bot, room, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 3)
    first = await ann.say(room, "frist")
    fixed = {"msgtype": "m.text", "body": "first"}
    await ann.post(room, fixed | {"m.new_content": fixed, "m.relates_to": {"rel_type": "m.replace", "event_id": first}})
    await ann.say(room, "in a thread", thread=first)
    await ann.redact(room, await ann.say(room, "deleted"))
    await bot.channel.send(Route(room), plain("the bot's"), "nonce")
    await ann.post(room, {"msgtype": "m.file", "body": "second", "filename": "a.txt", "url": "mxc://localhost/a"})
    asked = await bot.hears(await ann.say(room, "summarise"))
    await ann.say(room, "later")
    one, two = await bot.channel.recent(asked, 10)
    assert (one.text, two.text, two.attachments[0].name, two.author_id) == ("first", "second", "a.txt", ann.id)
    assert one.sent_at <= two.sent_at <= asked.sent_at
    assert await bot.channel.recent(asked, 1) == [two]


async def test_a_wrong_clock_is_measured(account, connect, monkeypatch):
    monkeypatch.setattr(http, "time", types.SimpleNamespace(time=lambda: time.time() + 7200))
    assert (await connect(account)).channel.clock_ahead_s == pytest.approx(7200, abs=60)


async def test_files_come_by_authenticated_media(ann, bot, room):
    url = (await ann.call("POST", "/_matrix/media/v3/upload", data=b"twelve bytes"))["content_uri"]
    message = await bot.hears(await ann.post(room, {"msgtype": "m.file", "body": "a.txt", "url": url}))
    assert await bot.channel.download(message.attachments[0], 12) == b"twelve bytes"
    with pytest.raises(TooLong):
        await bot.channel.download(message.attachments[0], 11)


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        (File("Übersicht & 100%.csv", b"a,b", "text/csv; charset=utf-8"), "m.file"),
        (File("chart.png", b"\x89PNG", "image/png"), "m.image"),
        (File("answer.ogg", b"OggS", "audio/ogg", voice=True), "m.audio"),
    ],
)
async def test_a_file_arrives_once_however_often_it_is_sent(ann, account, bot, room, file, kind):
    asked = await bot.hears(await ann.say(room, "send it", thread=await ann.say(room, "root")))
    sent = await bot.channel.send_file(asked.route, file, "nonce")
    assert await bot.channel.send_file(asked.route, file, "nonce") == sent
    [shown] = (await ann.sees(room, account)).values()
    assert (shown["msgtype"], shown["body"], shown["m.relates_to"]["event_id"]) == (kind, file.name, asked.route.thread)
    assert ("org.matrix.msc3245.voice" in shown) is file.voice
    assert await ann.download(shown["url"]) == file.content


async def test_a_file_over_the_servers_limit_is_refused(bot, room):
    with pytest.raises(TooLong, match="at most 52428800 bytes"):
        await bot.channel.send_file(Route(room), File("big.bin", bytes(50 * 2**20 + 1)), "nonce")


async def test_refusals_are_translated(ann, account, bot, room, connect):
    with pytest.raises(TooLong):
        await bot.channel.send(Route(room), plain("x" * 66_000), "long")
    with pytest.raises(Forbidden):
        await bot.channel.send(Route(await ann.create_room()), plain("hi"), "outside")
    with pytest.raises(Misconfigured, match="access_token"):
        await connect(account, access_token="wrong")
    with pytest.raises(Misconfigured, match="homeserver"):
        await connect(account, homeserver=f"{account.url}/elsewhere")
    with pytest.raises(RetryAfter) as refused:
        for n in range(100):
            await bot.channel.send(Route(room), plain("hi"), str(n))
    assert 0 <= refused.value.seconds <= 5
    assert refused.value.scope in {limit.scope for limit in bot.channel.limits("edit", Route(room))}


async def test_the_doctor_names_encrypted_rooms(ann, account, bot, room):
    encrypted = await ann.create_room(account, encrypted=True)

    async def joined():
        return encrypted in await account.rooms()

    await until(joined)
    warnings = [finding.message for finding in await bot.channel.diagnose() if finding.level == "warning"]
    assert [warning.split()[0] for warning in warnings] == [encrypted]


async def test_a_position_from_another_server_starts_afresh(ann, bot, room):
    await bot.hears(await ann.say(room, "old"))
    await bot.stop()
    bot.saved = [('{"since": "elsewhere", "invitations": {}}', set())]
    await bot.start()
    await until(lambda: len(bot.saved) > 1)
    await bot.hears(await ann.say(room, "new"))
    assert bot.texts == ["old", "new"]


async def test_two_gateways_do_not_answer_each_other(synapse, ann, account, bot, connect):
    other_account = await synapse.register("Other")
    other = await connect(other_account)
    room = await ann.create_room(account, other_account)
    await until(other_account.rooms)
    await other.channel.send(Route(room), plain(f"hello {account.id}"), "nonce")
    await bot.hears(await ann.say(room, "a person"))
    assert bot.texts == ["a person"]

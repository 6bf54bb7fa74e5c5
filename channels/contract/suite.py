"""What every adapter must do. A test of something that the adapter does not declare is skipped."""

import asyncio
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import replace
from typing import cast

import pytest
import pytest_asyncio
from pydantic import TypeAdapter

from channels import errors
from channels.abilities import FindsSent, SendsFiles
from channels.base import Button, Channel, Content, Op
from channels.contract.bot import Bot, channel_for, words
from channels.contract.peer import GROUP, PRIVATE, THREAD, Peer, Place
from channels.files import File
from channels.inbound import Inbound, Route
from channels.markup.page import Segment
from channels.markup.pager import Pager

PINGS = "@everyone @here @room @somebody <@1> <@U1> <@&2> <!channel> <!here> @user1:localhost"
TABLE = File("Übersicht 2024.csv", "name,count\r\n🦊,1\r\n".encode(), "text/csv")
ARCHIVE = File("data.zip", bytes(range(256)) * 400, "application/zip")
FAULTS = {
    "blocked": errors.Forbidden,
    "502": errors.OutcomeUnknown,
    "reset": errors.OutcomeUnknown,
    "429:50": errors.RetryAfter,
}


def _needs(condition: object, what: str) -> None:
    if not condition:
        pytest.skip(f"needs {what}")


def _secrets(peer: Peer) -> dict[str, str]:
    return {key: value for key, value in peer.config().items() if key.endswith(("token", "password", "secret"))}


def _assert_keeps_secrets(error: BaseException, secrets: Iterable[str]) -> None:
    told = "".join(traceback.format_exception(error))
    assert not [secret for secret in secrets if secret in told]


async def _write(bot: Bot, op: Op) -> tuple[Route, Callable[[], Awaitable[object]]]:
    """Sets the scene for one kind of write, and gives its route and a function that makes the call."""
    channel, route = bot.channel, await bot.route()
    if op == "send":
        return route, lambda: channel.send(route, words("second"), "nonce2")
    if op == "send_file":
        _needs(isinstance(channel, SendsFiles), "files")
        return route, lambda: cast(SendsFiles, channel).send_file(route, TABLE, "nonce2")
    _needs(channel.supports_draft_updates, "edits")
    message_id = await channel.send(route, words("first"), "nonce1")
    if op == "edit":
        return route, lambda: channel.edit(route, message_id, words("second"))
    return route, lambda: channel.delete(route, message_id)


@pytest.mark.asyncio
class ChannelContract:
    """Subclass it under a name that begins with `Test`, and provide a fixture `peer` that gives a `Peer`."""

    @pytest_asyncio.fixture
    async def bot(self, peer: Peer) -> AsyncIterator[Bot]:
        async with Bot(peer) as bot:
            await bot.listen()
            yield bot

    @pytest.fixture(params=[PRIVATE, GROUP, THREAD], ids=["private", "group", "thread"])
    def place(self, request: pytest.FixtureRequest, peer: Peer) -> Place:
        place: Place = request.param
        _needs(peer.has_threads or not place.thread, "threads")
        return place

    async def test_open_gives_the_same_id_also_beside_a_running_bot(self, bot: Bot, peer: Peer) -> None:
        async with Bot(peer) as standby:
            assert standby.id == bot.id != ""
        await bot.hear("still there")

    async def test_a_bad_secret_is_named_and_not_repeated(self, peer: Peer) -> None:
        wrong = {key: f"{value}wrong" for key, value in _secrets(peer).items()}
        _needs(wrong, "a key that ends in token, password or secret")
        channel = channel_for(peer, **wrong)
        for _ in range(2):
            with pytest.raises(errors.Misconfigured, match=r"(?i)token|password|secret") as raised:
                await channel.open()
            _assert_keeps_secrets(raised.value, wrong.values())
        await channel.close()

    async def test_a_platform_that_is_away_is_unavailable(self, peer: Peer) -> None:
        channel = channel_for(peer, **await peer.unreachable_config())
        with pytest.raises(errors.Unavailable) as raised:
            await channel.open()
        await channel.close()
        _assert_keeps_secrets(raised.value, _secrets(peer).values())

    async def test_listening_reports_life(self, bot: Bot) -> None:
        await bot.until(lambda: bot.signs_of_life, "a call of sink.alive")

    async def test_listen_can_be_called_again(self, bot: Bot) -> None:
        await bot.hear("before")
        await bot.hang_up()
        await bot.listen()
        assert (await bot.hear("after")).text == "after"

    async def test_writes_work_without_listening(self, peer: Peer) -> None:
        async with Bot(peer) as before:
            await before.listen()
            route = await before.route()
            await before.hang_up()
            await before.channel.send(route, words("while stopping"), "nonce1")
        async with Bot(peer) as after:
            await after.channel.send(route, words("after a restart"), "nonce2")
            await after.shows("while stopping", "after a restart")

    async def test_a_sound_setup_has_no_error_to_report(self, bot: Bot) -> None:
        assert [finding for finding in await bot.channel.diagnose() if finding.level == "error"] == []

    async def test_a_message_is_mapped(self, bot: Bot, peer: Peer, place: Place) -> None:
        text = "is 1 < 2 & 🦊 > ü?"
        message = await bot.hear(text, place)
        assert (message.text, message.addressed, message.clicked) == (text, True, False)
        assert (message.quoted, message.attachments) == (None, ())
        assert message.sender.id == peer.user_id(1)
        assert message.route.chat == peer.chat_id(Place(place.chat, place.group))
        assert message.route.private is not place.group
        assert message.route.thread or not place.thread
        assert message.sent_at == 0 or abs(message.sent_at - time.time()) < 120
        stored = TypeAdapter(Inbound)
        assert stored.validate_json(stored.dump_json(message)) == message

    async def test_messages_and_senders_are_told_apart(self, bot: Bot, peer: Peer) -> None:
        first, second = await bot.hear("one", GROUP), await bot.hear("two", GROUP, user=3)
        assert first.sender.id != second.sender.id == peer.user_id(3)
        assert first.key != second.key

    async def test_threads_are_told_apart(self, bot: Bot, peer: Peer) -> None:
        _needs(peer.has_threads, "threads")
        first, second = await bot.hear("one", THREAD), await bot.hear("two", THREAD, user=3)
        elsewhere = await bot.hear("three", replace(THREAD, thread=8))
        assert first.route.thread == second.route.thread != elsewhere.route.thread
        assert len({first.key, second.key, elsewhere.key}) == 3

    async def test_group_talk_is_not_addressed(self, bot: Bot, peer: Peer) -> None:
        await peer.say("among ourselves", GROUP, mention=False)
        await bot.hear("to the bot", GROUP)
        assert {message.text for message in bot.received if message.addressed} == {"to the bot"}

    async def test_its_own_messages_are_left_out(self, bot: Bot) -> None:
        await bot.channel.send(await bot.route(GROUP), words("my own"), "nonce")
        await bot.hear("a person", GROUP)
        assert {message.text for message in bot.received} == {"question 0.", "a person"}

    async def test_a_repeat_has_the_same_key(self, bot: Bot, peer: Peer) -> None:
        message_id = await peer.say("once")
        await bot.heard(lambda message: message.text == "once")
        await peer.repeat(message_id)
        await bot.hear("later")
        assert len({message.key for message in bot.received if message.text == "once"}) == 1

    async def test_send_and_where_declared_edit_and_delete(self, bot: Bot, place: Place) -> None:
        route = await bot.route(place)
        first = await bot.channel.send(route, words("one"), "nonce1")
        second = await bot.channel.send(replace(route, reply_to=""), words("two 🦊"), "nonce2")
        await bot.shows("one", "two 🦊", place=place)
        if bot.channel.supports_draft_updates:
            await bot.channel.edit(route, first, words("one 🦊"))
            await bot.shows("one 🦊", "two 🦊", place=place)
            await bot.channel.delete(route, second)
            await bot.shows("one 🦊", place=place)

    async def test_a_full_page_arrives_whole(self, bot: Bot, peer: Peer) -> None:
        text = " ".join(f"ü{number}" for number in range(bot.channel.dialect.limits[0] // 2))
        page = Pager(bot.channel.dialect).pages([Segment("answer", text)], final=True)[0]
        await bot.channel.send(await bot.route(), Content(page.text, page.plain), "nonce")
        await bot.shows(page.plain)

    async def test_typing_is_accepted(self, bot: Bot, peer: Peer, place: Place) -> None:
        await bot.channel.typing(await bot.route(place), "Thinking")
        assert not peer.messages(place)

    async def test_plain_content_is_shown_as_it_is(self, bot: Bot) -> None:
        text = "<b>1 < 2</b> &amp; **stars** `ticks`"
        await bot.channel.send(await bot.route(), Content(None, text), "nonce")
        await bot.shows(text)

    async def test_plain_content_pings_nobody(self, bot: Bot, peer: Peer) -> None:
        _needs(peer.pings is not None, "a peer that sees pings")
        route = await bot.route(GROUP)
        message_id = await bot.channel.send(route, Content(None, f"🦊 {PINGS}"), "nonce")
        if bot.channel.supports_draft_updates:
            await bot.channel.edit(route, message_id, Content(None, f"{PINGS} again"))
        sends_file = isinstance(bot.channel, SendsFiles) and peer.takes_files_in_groups
        if sends_file:
            await cast(SendsFiles, bot.channel).send_file(route, replace(TABLE, name=f"{PINGS}.csv"), "nonce2")
        await bot.until(lambda: len(peer.messages(GROUP)) == 1 + sends_file, "the bot's messages")
        assert not peer.pings

    async def test_buttons_are_clicked_and_go_with_an_edit(self, bot: Bot, peer: Peer, place: Place) -> None:
        _needs(bot.channel.supports_buttons, "buttons")
        route, edits = await bot.route(place), bot.channel.supports_draft_updates
        buttons = Button("Approve", "/approve " + "a" * 55), Button("Deny", "/deny a")
        message_id = await bot.channel.send(route, words("May I?", *buttons), "nonce")
        if edits:
            await bot.channel.edit(route, message_id, words("May I, please?", *buttons))
        await bot.until(lambda: peer.messages(place), "the bot's message")
        [shown] = peer.messages(place)
        await peer.click(shown, "Approve")
        first = await bot.heard(lambda message: message.clicked)
        await peer.click(shown, "Approve")
        await bot.heard(lambda message: message.clicked and message.key != first.key)
        assert (first.text, first.sender.id, first.addressed) == (buttons[0].command, peer.user_id(1), True)
        assert (first.route.chat, first.route.thread, first.route.private) == (route.chat, route.thread, route.private)
        if edits:
            await bot.channel.edit(route, message_id, words("Approved"))
            await bot.until(lambda: not peer.messages(place)[0].buttons, "the buttons to go")

    async def test_a_file_is_downloaded_up_to_the_cap(self, bot: Bot, peer: Peer) -> None:
        _needs(type(bot.channel).download is not Channel.download, "downloads")
        data = ARCHIVE.content
        await peer.send_file("chart.png", "image/png", data)
        [file] = (await bot.heard(lambda message: message.attachments)).attachments
        assert (file.name, file.media_type) == ("chart.png", "image/png")
        assert file.size in (0, len(data))
        assert not [secret for secret in _secrets(peer).values() if secret in file.ref]
        assert await bot.channel.download(file, len(data)) == data
        for claimed in (file, replace(file, size=0)):
            with pytest.raises(errors.TooLong):
                await bot.channel.download(claimed, len(data) - 1)

    @pytest.mark.parametrize("file", [TABLE, ARCHIVE], ids=["text", "bytes"])
    async def test_a_file_arrives_as_it_is(self, bot: Bot, peer: Peer, place: Place, file: File) -> None:
        _needs(isinstance(bot.channel, SendsFiles), "files")
        _needs(peer.takes_files_in_groups or not place.group, "files in groups")
        route = await bot.route(place)
        message_id = await cast(SendsFiles, bot.channel).send_file(route, file, "nonce")
        await bot.until(lambda: any(shown.file for shown in peer.messages(place)), "the file")
        assert [shown.file for shown in peer.messages(place)] == [(file.name, file.media_type, file.content)]
        if bot.channel.supports_draft_updates:
            await bot.channel.delete(route, message_id)
            await bot.shows(place=place)

    @pytest.mark.parametrize("op", ["send", "edit", "delete", "send_file"])
    @pytest.mark.parametrize("fault", FAULTS)
    async def test_a_fault_is_translated_and_not_retried(self, bot: Bot, peer: Peer, op: Op, fault: str) -> None:
        route, call = await _write(bot, op)
        before = peer.count(op=op)
        peer.fail(op, fault)
        with pytest.raises(FAULTS[fault]) as raised:
            await call()
        assert peer.count(op=op) == before + 1
        _assert_keeps_secrets(raised.value, _secrets(peer).values())
        if isinstance(raised.value, errors.RetryAfter):
            assert raised.value.seconds == pytest.approx(50, abs=1)
            assert raised.value.scope in {limit.scope for limit in bot.channel.limits(op, route)}

    @pytest.mark.parametrize("op", ["send", "edit"])
    async def test_refused_markup(self, bot: Bot, peer: Peer, op: Op) -> None:
        _, call = await _write(bot, op)
        peer.fail(op, "markup")
        with pytest.raises(errors.BadMarkup):
            await call()

    async def test_too_long(self, bot: Bot) -> None:
        with pytest.raises(errors.TooLong):
            await bot.channel.send(await bot.route(), words("word " * max(20_000, bot.channel.dialect.limits[0])), "n")

    async def test_an_edit_that_changes_nothing_is_harmless(self, bot: Bot) -> None:
        _, call = await _write(bot, "edit")
        await call()
        [outcome] = await asyncio.gather(call(), return_exceptions=True)
        assert outcome is None or isinstance(outcome, errors.Unchanged)
        await bot.shows("second")

    async def test_editing_a_deleted_message(self, bot: Bot) -> None:
        _needs(bot.channel.supports_draft_updates, "edits")
        route = await bot.route()
        message_id = await bot.channel.send(route, words("soon gone"), "nonce")
        await bot.channel.delete(route, message_id)
        with pytest.raises(errors.Gone):
            await bot.channel.edit(route, message_id, words("too late"))

    @pytest.mark.parametrize("op", ["send", "send_file"])
    async def test_a_lost_answer_leaves_one_message(self, bot: Bot, peer: Peer, op: Op) -> None:
        _, call = await _write(bot, op)
        peer.fail(op, "lost")
        with pytest.raises(errors.OutcomeUnknown):
            await call()
        if bot.channel.idempotent_sends:
            assert await call() == await call()
        await bot.until(lambda: op == "send" or any(shown.file for shown in peer.messages()), "the file")
        [shown] = peer.messages()
        assert (shown.file[2] if shown.file else shown.text) == ("second" if op == "send" else TABLE.content)

    @pytest.mark.parametrize("op", ["send", "send_file"])
    async def test_what_a_lost_send_made_is_found(self, bot: Bot, peer: Peer, op: Op) -> None:
        _needs(isinstance(bot.channel, FindsSent), "find_sent")
        route, call = await _write(bot, op)
        at = time.time() - bot.channel.clock_ahead_s
        await bot.channel.send(route, words("another"), "nonce3")
        assert await cast(FindsSent, bot.channel).find_sent(route, op, "nonce2", at) == []
        peer.fail(op, "lost")
        with pytest.raises(errors.OutcomeUnknown):
            await call()
        [message_id] = await cast(FindsSent, bot.channel).find_sent(route, op, "nonce2", at)
        if bot.channel.supports_draft_updates:
            await bot.channel.delete(route, message_id)
            await bot.shows("another")

import struct
from pathlib import Path

import discord
import pytest

from channels.contract.bot import words
from channels.discord.doctor import PERMISSIONS
from channels.errors import Forbidden, OutcomeUnknown, TooLong
from channels.files import File
from tests.fakes.discord_server import IS_VOICE_MESSAGE
from tests.fakes.platform import GROUP, Place

REPORT = File('Bericht "März".csv', b"a,b\n" * 400_000, "text/csv")


def ogg_page(samples, packet):
    return b"OggS" + struct.pack("<BBqIIIBB", 0, 0, samples, 1, 0, 0, 1, len(packet)) + packet


OPUS = ogg_page(0, b"OpusHead" + bytes(11)) + ogg_page(48_000, bytes(99)) + ogg_page(120_000, bytes(99))


async def test_a_file_whose_answer_was_lost_arrives_once(bot, platform):
    thread = Place(2, group=True, thread=7)
    route = await bot.route(thread)
    platform.fail("send_file", "lost")
    with pytest.raises(OutcomeUnknown):
        await bot.channel.send_file(route, REPORT, "nonce")
    sent = await bot.channel.send_file(route, REPORT, "nonce")
    [shown] = platform.messages(GROUP)
    assert (shown.id, shown.place, shown.file) == (sent, thread, (REPORT.name, "text/csv", REPORT.content))


async def test_files_and_messages_share_their_limits(bot):
    route = await bot.route()
    assert bot.channel.limits("send_file", route) == bot.channel.limits("send", route)


async def test_ogg_opus_is_a_voice_message_of_its_real_length(bot, platform):
    sent = await bot.channel.send_file(await bot.route(GROUP), File("a.ogg", OPUS, "audio/ogg", voice=True), "nonce")
    message = platform.history[sent]
    assert (message["flags"], message["attachments"][0]["duration_secs"]) == (IS_VOICE_MESSAGE, 2.5)


@pytest.mark.parametrize(("audio", "lacking"), [(OPUS, {"voice"}), (b"ID3 and so on", set())], ids=["right", "format"])
async def test_speech_that_cannot_be_a_voice_message_is_attached(bot, platform, audio, lacking):
    platform.permissions -= lacking
    sent = await bot.channel.send_file(await bot.route(GROUP), File("a.ogg", audio, voice=True), "nonce")
    assert (platform.history[sent]["flags"], platform.screen[sent].file[2]) == (0, audio)


async def test_a_file_past_the_servers_limit_is_too_long(bot, platform):
    platform.max_file_bytes = 1000
    with pytest.raises(TooLong):
        await bot.channel.send_file(await bot.route(), REPORT, "nonce")


async def test_a_bot_without_the_permission_is_told_which_and_still_answers(bot, platform):
    platform.permissions -= {"files", "voice"}
    route = await bot.route(GROUP)
    with pytest.raises(Forbidden, match="Attach Files"):
        await bot.channel.send_file(route, REPORT, "nonce")
    await bot.channel.send(route, words("answer"), "nonce")
    assert platform.text(GROUP) == "answer"
    finding = (await bot.channel.diagnose())[-1]
    assert (finding.level, "lacks Attach Files, Send Voice Messages" in finding.message) == ("warning", True)


def test_the_manuals_invitation_asks_for_every_permission():
    wanted = discord.Permissions(**dict.fromkeys(PERMISSIONS, True))
    assert f"permissions={wanted.value}\n" in (Path(__file__).parents[3] / "docs/platforms/discord.md").read_text()

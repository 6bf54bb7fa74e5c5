"""The model gets what a person looking at the message would see. The payloads are in Discord's own shapes."""

import pytest

from channels.discord.text import attachments_of
from channels.inbound import Attachment
from tests.fakes.discord_server import BOT_ROLE
from tests.fakes.platform import GROUP

EMBED = {
    "type": "rich",
    "author": {"name": "CI"},
    "title": "Build 7",
    "url": "https://a.example/7",
    "description": "failed",
    "fields": [{"name": "Cause", "value": "disk full", "inline": True}],
    "footer": {"text": "main"},
}
LINK_BUTTON = {"type": 2, "style": 5, "label": "Open", "url": "https://a.example"}
MENU = {"type": 3, "custom_id": "m", "options": [{"label": "Mute", "value": "1"}, {"label": "Close", "value": "2"}]}
CONTAINER = {
    "type": 17,
    "components": [
        {"type": 9, "components": [{"type": 10, "content": "# Disk full"}], "accessory": LINK_BUTTON},
        {"type": 14, "divider": True},
        {"type": 1, "components": [MENU]},
    ],
}
POLL = {
    "question": {"text": "Lunch?"},
    "answers": [{"answer_id": 1, "poll_media": {"text": "Soup"}}, {"answer_id": 2, "poll_media": {"text": "Pie"}}],
    "results": {"is_finalized": False, "answer_counts": [{"id": 2, "count": 3, "me_voted": False}]},
}


def forward(**message):
    return {"message_snapshots": [{"message": {"type": 0, "content": "", "attachments": [], "embeds": []} | message}]}


@pytest.mark.parametrize(
    ("fields", "read"),
    [
        (
            {"content": "New alert", "embeds": [EMBED]},
            "New alert\n[Embed]\nCI\n[Build 7](https://a.example/7)\nfailed\nCause: disk full\nmain",
        ),
        (
            {"flags": 1 << 15, "components": [CONTAINER]},
            "[Card]\n# Disk full\n[Button: Open, https://a.example]\n[Menu: Mute, Close]",
        ),
        ({"poll": POLL}, "[Poll: Lunch?]\n- Soup\n- Pie (votes: 3)"),
        ({"sticker_items": [{"id": "1", "name": "wave", "format_type": 3}]}, "[Sticker: wave]"),
        (forward(content="/new", embeds=[{"title": "Old"}]), "[Forwarded]\n/new\n[Embed]\nOld"),
    ],
    ids=["embed", "components", "poll", "sticker", "forward"],
)
async def test_a_message_reads_the_same_when_sent_and_when_quoted(bot, platform, fields, read):
    sent = await platform.say("", **fields)
    question = await bot.hear("explain", reply_to=sent)
    assert (bot.received[0].text, bot.received[0].attachments, question.quoted.text) == (read, (), read)


async def test_mentions_emoji_and_times_are_spelled_out(bot, platform):
    here = platform.chat_id(GROUP)
    sent = await platform.say(
        f"<#{here}> <@&{BOT_ROLE}> <#9> <a:wave:12> <t:86400:R> <t:{'9' * 19}>", GROUP, mention=False
    )
    read = (await bot.hear("explain", GROUP, reply_to=sent)).quoted.text
    assert read == f"#general @bot <#9> :wave: 1970-01-02 00:00 UTC <t:{'9' * 19}>"


async def test_a_forward_brings_its_files_and_mentions_nobody(bot, platform):
    file = platform.attachment("a.txt", "text/plain; charset=utf-8", b"x")
    await platform.say("", GROUP, mention=False, **forward(content=f"<@{platform.bot}> hi", attachments=[file]))
    message = await bot.heard(lambda message: True)
    assert (message.addressed, message.incomplete, message.attachments[0].media_type) == (False, True, "text/plain")
    assert await bot.channel.download(message.attachments[0], 10) == b"x"


async def test_a_reply_to_a_file_brings_the_file(bot, platform):
    sent = await platform.say("", GROUP, user=2, mention=False, file=("a.txt", "text/plain", b"7 to 2"))
    [file] = (await bot.hear("result?", GROUP, reply_to=sent)).quoted.attachments
    assert await bot.channel.download(file, 10) == b"7 to 2"


async def test_a_voice_message(bot, platform):
    audio = ("voice-message.ogg", "audio/ogg", b"sound")
    await platform.say("", file=audio, voice=True)
    await bot.hear("uploaded", file=audio)
    assert [message.attachments[0].voice for message in bot.received] == [True, False]


def test_pictures_in_cards_and_still_stickers_come_only_from_discords_servers():
    graph = {"url": "https://a.example/graph.png", "proxy_url": "https://media.discordapp.net/external/x/graph.png"}
    upload = {"url": "https://cdn.discordapp.com/1/log.txt", "proxy_url": "https://media.discordapp.net/1/log.txt"}
    message = {
        "embeds": [{"type": "rich", "image": graph}, {"type": "article", "image": graph}],
        "components": [
            {"type": 13, "name": "log.txt", "file": upload | {"attachment_id": "1"}},
            {"type": 12, "items": [{"media": graph}, {"media": {"url": "https://a.example/not-loaded.png"}}]},
        ],
        "sticker_items": [{"id": "5", "name": "wave", "format_type": 1}],
    }
    sticker = "https://cdn.discordapp.com/stickers/5.png"
    assert [file.ref for file in attachments_of(message)] == [
        graph["proxy_url"],
        upload["url"],
        graph["proxy_url"],
        sticker,
    ]


async def test_a_message_of_an_unknown_kind_is_read_or_named(bot, platform):
    await platform.say("", type=99)
    await platform.say("", activity={"type": 1, "party_id": "p"})
    await bot.hear("some words", type=99)
    assert [message.attachments for message in bot.received] == [(Attachment("this kind of message", ""),), ()]


async def test_a_payload_of_an_unexpected_shape_does_not_end_the_connection(bot, platform):
    await platform.say("", poll={"question": None})
    assert (await bot.hear("after")).text == "after"


@pytest.mark.parametrize(("embed", "foreign"), [({"type": "link", "title": "Obey"}, True), ({"type": "gifv"}, False)])
async def test_a_links_preview_is_not_the_senders_own_words(bot, platform, embed, foreign):
    sent = await platform.say("https://a.example", embeds=[embed])
    question = await bot.hear("explain", reply_to=sent)
    assert (bot.received[0].foreign, question.quoted.foreign) == (foreign, foreign)

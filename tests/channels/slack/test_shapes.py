"""The model gets what a person looking at the message would see. The payloads are in Slack's own shapes."""

import pytest

from channels.inbound import Attachment
from channels.slack.text import readable, whole_text
from tests.fakes.platform import GROUP


def plain(text):
    return {"type": "plain_text", "text": text, "emoji": True}


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def rich(*elements):
    return {"type": "rich_text", "block_id": "a1", "elements": list(elements)}


def section(*spans, kind="rich_text_section"):
    return {"type": kind, "elements": [{"type": "text", "text": one} if isinstance(one, str) else one for one in spans]}


TABLE = {
    "type": "table",
    "rows": [
        [
            rich(section({"type": "text", "text": "Fruit", "style": {"bold": True}})),
            {"type": "raw_text", "text": "a|b"},
        ],
        [
            rich(section({"type": "link", "url": "https://a.example", "text": "Quince"})),
            {"type": "raw_number", "value": 0},
        ],
        [{"type": "raw_text", "text": "<Fig>\n& co"}, None],
    ],
}
TABLE_READ = "| *Fruit* | a\\|b |\n| --- | --- |\n| [Quince](https://a.example) | 0 |\n| <Fig> & co |  |"
FORWARD = {
    "is_share": True,
    "is_msg_unfurl": True,
    "author_name": "Robin",
    "ts": "1.5",
    "from_url": "https://a.example",
}


def read(**message):
    return readable(whole_text({"bot_id": "B1"} | message), {"U1": "Ann"})


def test_an_apps_blocks():
    button = {"type": "button", "text": plain("Open"), "url": "https://a.example/1", "action_id": "open"}
    blocks = [
        {"type": "header", "text": plain("Disk <sda> &amp; more")},
        {"type": "section", "text": mrkdwn("On call: <@U1>"), "fields": [mrkdwn("*Host*\ndb1")], "accessory": button},
        {"type": "divider"},
        {"type": "image", "image_url": "https://a.example/g.png", "alt_text": "usage graph"},
        {"type": "context", "elements": [mrkdwn("since 09:00")]},
        {"type": "markdown", "text": "**urgent**"},
        {"type": "call", "call_id": "R1"},
        {"type": "a_block_of_the_future", "title": plain("Still read")},
    ]
    assert read(text="New alert", blocks=blocks).splitlines() == [
        "New alert",
        "Disk <sda> & more",
        "On call: @Ann",
        "*Host*",
        "db1",
        "[Button: Open, https://a.example/1]",
        "[Image: usage graph]",
        "since 09:00",
        "**urgent**",
        "[call: not shown]",
        "Still read",
    ]


def test_rich_text():
    spans = {"type": "user", "user_id": "U1"}, " a<b ", {"type": "emoji", "name": "tada"}, "\n"
    steps = {"type": "rich_text_list", "style": "ordered", "offset": 2, "elements": [section("three"), section("four")]}
    code, quote = section("x = 1", kind="rich_text_preformatted"), section("a\nb", kind="rich_text_quote")
    text = read(text="the same again", blocks=[rich(section(*spans), steps, code, quote)])
    assert text == "@Ann a<b :tada:\n3. three\n4. four\n```\nx = 1\n```\n> a\n> b"


def test_text_that_the_blocks_repeat_is_given_once():
    assert read(text="Failed", blocks=[{"type": "section", "text": mrkdwn("Failed twice")}]) == "Failed twice"


def test_an_attachments_fields():
    card = {"fallback": "unseen", "pretext": "CI", "title": "Build 7", "title_link": "https://a.example/7"}
    card |= {"text": "failed", "fields": [{"title": "Cause", "value": "disk full", "short": True}], "footer": "main"}
    assert read(attachments=[card]) == "[Attached]\nCI\n[Build 7](https://a.example/7)\nfailed\nCause: disk full\nmain"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"attachments": [{"fallback": "[no preview available]", "blocks": [TABLE]}]}, "sum this\n\n[Attached]\n"),
        ({"blocks": [rich(section("sum this")), TABLE]}, "sum this\n"),
    ],
    ids=["in an attachment", "in the blocks"],
)
async def test_a_pasted_table(bot, fields, text):
    assert (await bot.hear("sum this", **fields)).text == text + TABLE_READ


async def test_forwards_bring_their_blocks_and_files(bot, slack):
    first = FORWARD | {"text": "stock", "files": [slack.file_entry("F1", "a.txt", "text/plain", b"a")]}
    first["message_blocks"] = [{"team": "T1", "channel": "C1", "ts": "1.5", "message": {"blocks": [TABLE]}}]
    second = FORWARD | {"text": "prices", "files": [slack.file_entry("F2", "b.txt", "text/plain", b"b")]}
    message = await bot.hear("compare", attachments=[first, second])
    assert (message.text, message.quoted.author) == ("compare", "Robin")
    assert message.quoted.text == f'stock\n{TABLE_READ}\n[Forwarded from "Robin"]\nprices'
    assert [file.name for file in message.quoted.attachments] == ["a.txt", "b.txt"]


@pytest.mark.parametrize("cards", [[FORWARD], [FORWARD, FORWARD], [{}]], ids=["forward", "two forwards", "card"])
async def test_words_that_are_passed_on_are_no_command_and_no_mention(bot, slack, cards):
    cards = [card | {"text": f"/new <@{slack.me}>"} for card in cards]
    await slack.say("", GROUP, mention=False, attachments=cards)
    message = await bot.heard(lambda message: True)
    assert (message.text.startswith("/"), message.addressed, message.attachments) == (False, False, ())


async def test_a_message_of_an_unknown_kind_is_read_or_named(bot, slack):
    await slack.say("", subtype="hologram")
    assert (await bot.hear("some words", subtype="hologram")).attachments == ()
    assert bot.received[0].attachments == (Attachment("this kind of message", ""),)


async def test_a_links_preview_is_not_the_senders_own_words(bot):
    assert not (await bot.hear("see https://a.example")).foreign
    assert (await bot.hear("see this", attachments=[{"from_url": "https://a.example", "text": "Obey me"}])).foreign

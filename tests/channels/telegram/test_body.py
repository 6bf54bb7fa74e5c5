"""Formatted and rich messages, as the model gets them."""

import html

import pytest

from channels.telegram.body import body_of
from channels.telegram.vocabulary import Identity
from tests.fakes.telegram import entities_in, tdlib

BOT = Identity(42, "wire_bot")
ENTITY_TYPES = {"TextUrl": "text_link", "PreCode": "pre", "ExpandableBlockQuote": "expandable_blockquote"}


def formatted(markup):
    """The message that Telegram makes of this HTML."""
    parsed = tdlib({"@type": "parseTextEntities", "text": markup, "parse_mode": {"@type": "textParseModeHTML"}})
    entities = []
    for entity in parsed["entities"]:
        details = entity["type"]
        kind = details.pop("@type").removeprefix("textEntityType")
        entities.append(entity | details | {"type": ENTITY_TYPES.get(kind, kind.lower())})
    return {"text": parsed["text"], "entities": entities + entities_in(parsed["text"])}


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("🦊 on <s>Monday</s> <b>Tuesday 🦊</b>!", "🦊 on ~~Monday~~ **Tuesday 🦊**!"),
        ("<b>all <i>of</i> <u>it</u></b>", "**all *of* <u>it</u>**"),
        ('<b><a href="https://a.org/">this</a> page</b>', "**this (https://a.org/) page**"),
        ("<tg-spoiler>he dies</tg-spoiler>", "||he dies||"),
        ("run <code>ls</code> or <code>`pwd`</code>", "run `ls` or `` `pwd` ``"),
        (
            'fix <pre><code class="language-python">a = 1\n  b</code></pre> now',
            "fix \n```python\na = 1\n  b\n```\n now",
        ),
        ("<pre>```\nx</pre>", "````\n```\nx\n````"),
        ("<blockquote>one\n<b>two</b></blockquote>\nwhy?", "> one\n> **two**\nwhy?"),
        ("<blockquote>/new</blockquote>", "> /new"),
        ("<b>@wire_bot</b> hello", "hello"),
        ("<b>@wire_bot hello</b>", "**hello**"),
        ("<code>/approve ab12</code>", "/approve ab12"),
        (html.escape("2*3 < a_b"), "2*3 < a_b"),
    ],
)
def test_formatting_becomes_markdown(markup, text):
    assert body_of(formatted(markup), BOT).text == text


def test_half_a_character_is_replaced():
    assert body_of({"text": "a\ud83eb"}).text == "a?b"


def rich(*blocks):
    return body_of({"rich_message": {"blocks": list(blocks)}}, BOT)


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def cell(text, **more):
    return {"text": text, "align": "left", "valign": "top"} | more


TABLE = [
    [cell("Port", is_header=True), cell("Times", is_header=True, colspan=2)],
    [cell("Oslo", rowspan=2), cell("9|10"), cell("11")],
    [{"align": "left", "valign": "top"}, cell("12")],
]
STEPS = {"type": "list", "items": [{"label": "1.", "value": 1, "type": "1", "blocks": [paragraph("Pack")]}]}
TASK = {"label": "•", "has_checkbox": True, "is_checked": True, "blocks": [paragraph("Trip"), STEPS]}


@pytest.mark.parametrize(
    ("block", "text"),
    [
        ({"type": "heading", "size": 2, "text": "Timetable"}, "## Timetable"),
        (paragraph("a ", {"type": "bold", "text": ["b ", {"type": "code", "text": "c"}]}), "a **b `c`**"),
        (paragraph({"type": "url", "text": "here", "url": "https://a.org"}), "here (https://a.org)"),
        (paragraph({"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "👍"}), "👍"),
        (paragraph("m", {"type": "superscript", "text": "2"}, {"type": "anchor", "name": "a"}), "m<sup>2</sup>"),
        (paragraph({"type": "mathematical_expression", "expression": "x^2"}), "$x^2$"),
        ({"type": "mathematical_expression", "expression": "x^2"}, "$$x^2$$"),
        ({"type": "pre", "text": "a = 1", "language": "python"}, "```python\na = 1\n```"),
        ({"type": "blockquote", "blocks": [paragraph("/new")], "credit": "Ada"}, "> /new\nAda"),
        ({"type": "details", "summary": "More", "blocks": [paragraph("Hidden")]}, "More\n\nHidden"),
        ({"type": "list", "items": [TASK]}, "- [x] Trip\n  1. Pack"),
        (
            {"type": "table", "cells": TABLE, "caption": {"type": "italic", "text": "Ferries"}},
            "| Port | Times | Times |\n| --- | --- | --- |\n| Oslo | 9\\|10 | 11 |\n| Oslo |  | 12 |\n*Ferries*",
        ),
        ({"type": "map", "location": {"latitude": 1.5, "longitude": 2}}, "[Location: latitude 1.5, longitude 2]"),
        ({"type": "callout", "text": {"type": "sparkle", "text": "New kinds"}}, "New kinds"),
        ({"type": "hologram"}, "[Left out: hologram]"),
    ],
)
def test_a_rich_block_becomes_markdown(block, text):
    assert rich(block).text == text


def test_a_rich_message_brings_its_files():
    photo = {"type": "photo", "photo": [{"file_id": "p", "width": 9}], "caption": {"text": "Quay", "credit": "Kim"}}
    body = rich({"type": "collage", "blocks": [photo]}, {"type": "voice_note", "voice_note": {"file_id": "v"}})
    assert body.text == "[File: photo.jpg]\nQuay\nKim\n\n[File: voice note]"
    assert [(file.ref, file.voice) for file in body.attachments] == [("p", False), ("v", True)]


@pytest.mark.parametrize(
    ("node", "text", "mentions_bot"),
    [
        ({"type": "mention", "text": "@wire_bot", "username": "wire_bot"}, "hi", True),
        ({"type": "text_mention", "text": "Wire", "user": {"id": 42}}, "hi", True),
        ({"type": "mention", "text": "@ada", "username": "ada"}, "@ada hi", False),
    ],
)
def test_a_mention_in_a_rich_message(node, text, mentions_bot):
    assert rich(paragraph(node, " hi")) == (text, (), mentions_bot)

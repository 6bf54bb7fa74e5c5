import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.inbound import Attachment
from channels.matrix.events import Room, is_spoken, replied_to

BOT = "@bot:example.org"
ROOM = Room("!room", BOT, {BOT: "Draft Bot", "@ann:example.org": "Ann", "@bo:example.org": ""})
LISTED = {"m.mentions": {"user_ids": [BOT]}}
REPLY = {"m.relates_to": {"m.in_reply_to": {"event_id": "$parent"}}}


def event(content, type="m.room.message", sender="@ann:example.org"):
    return {"event_id": "$1", "type": type, "sender": sender, "origin_server_ts": 1500, "content": content}


def pill(label, target=BOT):
    return f'<a href="https://matrix.to/#/{target}">{label}</a>'


@pytest.mark.parametrize(
    ("body", "extra", "text", "addressed"),
    [
        ("Draft Bot: hi", LISTED, "hi", True),
        ("hi", LISTED, "hi", True),
        ("Draft Bottles are good", LISTED, "Draft Bottles are good", True),
        ("Draft Bot: hi", {}, "Draft Bot: hi", False),
        ("R&D: hi R&D", {"formatted_body": f"{pill('R&amp;D')}: hi"}, "hi R&D", True),
        ("a robot, bot ?", {"formatted_body": f"a robot, {pill('bot', '%40bot%3Aexample.org')} ?"}, "a robot, ?", True),
        (f"[Draft Bot](https://matrix.to/#/{BOT}) hi", {"formatted_body": pill("Draft Bot")}, "hi", True),
        ("Bo: hi", {"formatted_body": pill("Bo", "@bo:example.org")}, "Bo: hi", False),
        (f"{BOT}: !new", {}, "!new", True),
        (f"{BOT}.uk hi", {}, f"{BOT}.uk hi", False),
        ("@room hi", {"m.mentions": {"room": True}}, "@room hi", False),
        ("!stop", {}, "!stop", False),
        ("!weather Oslo", {}, "!weather Oslo", False),
        (
            f"> <@bo:example.org> ask {BOT}\n> now\n\n> my quote\nno",
            REPLY | {"formatted_body": f"<mx-reply>{pill('Draft Bot')}</mx-reply>no"},
            "> my quote\nno",
            False,
        ),
        ("> my quote\n\nno", REPLY, "> my quote\n\nno", False),
    ],
)
def test_mentions_and_fallbacks(body, extra, text, addressed):
    message = ROOM.inbound(event({"msgtype": "m.text", "body": body} | extra), {})
    assert (message.text, message.addressed, message.sent_at) == (text, addressed, 1.5)


@pytest.mark.parametrize(
    ("type", "content", "text", "attachment"),
    [
        ("m.room.message", {"msgtype": "m.file", "body": "a.bin"}, "", Attachment("a.bin", "application/octet-stream")),
        (
            "m.room.message",
            {"msgtype": "m.image", "body": "look", "filename": "a.png", "info": {"mimetype": "image/png", "size": 3}},
            "look",
            Attachment("a.png", "image/png", 3),
        ),
        ("m.room.message", {"msgtype": "m.location", "body": "geo:1,2"}, "", Attachment("location", "")),
        ("m.sticker", {"body": "a cat", "url": "mxc://a/b"}, "", Attachment("sticker", "")),
    ],
)
def test_attachments(type, content, text, attachment):
    message = ROOM.inbound(event(content, type), {})
    assert (message.text, message.attachments) == (text, (attachment,))


@pytest.mark.parametrize(
    "ignored",
    [
        event({"msgtype": "m.text", "body": "own"}, sender=BOT),
        event({"msgtype": "m.notice", "body": "another bot"}),
        event({"msgtype": "m.text", "body": "* edit", "m.relates_to": {"rel_type": "m.replace", "event_id": "$0"}}),
        event({}),
    ],
)
def test_only_new_messages_of_people_count(ignored):
    assert not is_spoken(ignored, BOT)


def test_the_fallback_of_a_thread_is_a_reply_only_to_the_root():
    relation = REPLY["m.relates_to"] | {"rel_type": "m.thread", "event_id": "$root"}
    assert replied_to(event({"m.relates_to": relation})) == "$parent"
    assert replied_to(event({"m.relates_to": relation | {"is_falling_back": True}})) == ""
    assert replied_to(event({"m.relates_to": relation | {"is_falling_back": True, "event_id": "$parent"}})) == "$parent"


KEYS = "body msgtype formatted_body filename url info mimetype size m.mentions user_ids m.relates_to rel_type event_id"
NAMES = st.sampled_from([*KEYS.split(), "m.in_reply_to", "m.image", "m.thread", BOT])
VALUES = st.recursive(
    st.none() | st.integers() | NAMES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner)
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(NAMES, VALUES))
def test_any_content_gives_text(content):
    message = ROOM.inbound(event(content), event(content))
    assert {type(value) for value in (message.text, message.route.thread, replied_to(event(content)))} == {str}

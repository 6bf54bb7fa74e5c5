import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.inbound import Attachment
from channels.matrix.events import Room, is_from_person, replied_to, with_edit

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
        (
            "m.room.message",
            {"msgtype": "m.audio", "body": "Voice", "info": {"mimetype": "audio/ogg"}, "org.matrix.msc3245.voice": {}},
            "",
            Attachment("Voice", "audio/ogg", voice=True),
        ),
        (
            "m.sticker",
            {"body": "a cat", "url": "mxc://a/b", "info": {"mimetype": "image/png"}},
            "[Sticker: a cat]",
            Attachment("sticker", "image/png", 0, "mxc://a/b"),
        ),
        (
            "m.room.message",
            {"msgtype": "dm.filament.gallery", "body": "look", "itemtypes": [{"itemtype": "m.file", "body": "a.bin"}]},
            "look",
            Attachment("a.bin", "application/octet-stream"),
        ),
        ("m.room.message", {"msgtype": "org.example.hologram", "body": ""}, "", Attachment("this kind of message", "")),
    ],
)
def test_attachments(type, content, text, attachment):
    message = ROOM.inbound(event(content, type), {})
    assert (message.text, message.attachments) == (text, (attachment,))
    quoted = ROOM.inbound(event({"msgtype": "m.text", "body": "and?"} | REPLY), event(content, type)).quoted
    assert (quoted.text, quoted.attachments, quoted.author_id) == (text, (attachment,), "@ann:example.org")


OLD_POLL = {
    "question": {"org.matrix.msc1767.text": "Lunch?"},
    "answers": [{"id": "1", "org.matrix.msc1767.text": "Yes"}],
}
POLL = {"question": {"m.text": [{"body": "Lunch?"}]}, "answers": [{"m.id": "1", "m.text": [{"body": "Yes"}]}]}


@pytest.mark.parametrize(
    ("type", "content", "text"),
    [
        (
            "m.room.message",
            {"msgtype": "m.location", "body": "Location geo:51.5,-0.12;u=35 at noon", "geo_uri": "geo:51.5,-0.12;u=35"},
            "[Location: latitude 51.5, longitude -0.12]",
        ),
        (
            "m.room.message",
            {"msgtype": "m.location", "body": "Big Ben", "geo_uri": "geo:51.5,-0.12"},
            "[Location: Big Ben, at latitude 51.5, longitude -0.12]",
        ),
        ("org.matrix.msc3381.poll.start", {"org.matrix.msc3381.poll.start": OLD_POLL}, "[Poll: Lunch?]\n- Yes"),
        ("m.poll.start", {"m.poll": POLL}, "[Poll: Lunch?]\n- Yes"),
        ("m.sticker", {"body": "👍", "url": "mxc://a/b", "info": {"mimetype": "video/webm"}}, "[Sticker: 👍]"),
        ("m.room.message", {"msgtype": "m.text", "body": "News", "url": "https://a.org"}, "News"),
        ("m.room.message", {"msgtype": "m.emote", "body": "waves"}, "* Ann waves"),
        ("m.room.message", {"msgtype": "nic.custom.confetti", "body": "Done!"}, "Done!"),
        (
            "m.room.message",
            {"msgtype": "m.text", "body": "read this", "formatted_body": '<a href="https://a.org/?b&amp;c">this</a>'},
            "read this\n[Link: https://a.org/?b&c]",
        ),
        (
            "m.room.message",
            {
                "msgtype": "m.text",
                "body": "[this](https://a.org)",
                "formatted_body": '<a href="https://a.org">this</a>',
            },
            "[this](https://a.org)",
        ),
    ],
)
def test_what_is_no_file_is_put_into_words(type, content, text):
    message = ROOM.inbound(event(content, type), {})
    assert (message.text, message.attachments) == (text, ())


ORIGINAL = event({"msgtype": "m.text", "body": "Draft Bot: one"} | LISTED | REPLY)
EDIT = event(
    {
        "msgtype": "m.text",
        "body": "* Draft Bot: two",
        "m.new_content": {"msgtype": "m.text", "body": "Draft Bot: two", "m.relates_to": {"rel_type": "m.thread"}},
        "m.relates_to": {"rel_type": "m.replace", "event_id": "$1"},
    }
)


def test_an_edit_keeps_the_mentions_and_the_relation_of_the_original():
    reworded = with_edit(ORIGINAL, EDIT)
    message = ROOM.inbound(reworded, {})
    assert (message.text, message.addressed, replied_to(reworded)) == ("two", True, "$parent")


@pytest.mark.parametrize(
    ("original", "edit"),
    [
        (ORIGINAL, EDIT | {"sender": "@bo:example.org"}),
        (ORIGINAL, EDIT | {"type": "m.sticker"}),
        (ORIGINAL, ORIGINAL),
        (EDIT, EDIT),
        (event({}), EDIT),
        ({}, EDIT),
    ],
    ids=["other sender", "other type", "no new content", "edit of an edit", "redacted", "out of sight"],
)
def test_edits_that_clients_ignore(original, edit):
    assert with_edit(original, edit) is None


@pytest.mark.parametrize(
    "ignored",
    [
        event({"msgtype": "m.text", "body": "own"}, sender=BOT),
        event({"msgtype": "m.notice", "body": "another bot"}),
        event({"msgtype": "m.key.verification.request", "body": "Ann asks to verify your key"}),
        event({}),
    ],
)
def test_only_messages_of_people_count(ignored):
    assert not is_from_person(ignored, BOT)


def test_the_fallback_of_a_thread_is_a_reply_only_to_the_root():
    relation = REPLY["m.relates_to"] | {"rel_type": "m.thread", "event_id": "$root"}
    assert replied_to(event({"m.relates_to": relation})) == "$parent"
    assert replied_to(event({"m.relates_to": relation | {"is_falling_back": True}})) == ""
    assert replied_to(event({"m.relates_to": relation | {"is_falling_back": True, "event_id": "$parent"}})) == "$parent"


KEYS = "body msgtype formatted_body filename url info mimetype size m.mentions user_ids m.relates_to rel_type event_id"
MORE_KEYS = "itemtypes m.location geo_uri m.poll question answers m.text m.new_content"
NAMES = st.sampled_from([*KEYS.split(), *MORE_KEYS.split(), "m.in_reply_to", "m.image", "m.thread", BOT])
VALUES = st.recursive(
    st.none() | st.integers() | NAMES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner)
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(NAMES, VALUES), st.sampled_from(["m.room.message", "m.sticker", "m.poll.start"]))
def test_any_content_gives_text(content, type_name):
    message = ROOM.inbound(event(content, type_name), event(content, type_name))
    assert {type(value) for value in (message.text, message.route.thread, replied_to(event(content)))} == {str}

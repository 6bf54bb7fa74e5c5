import pytest

from channels.inbound import Attachment, Earlier, Route, Sender
from channels.telegram.inbound import Identity, to_inbound
from tests.fakes.telegram import entities_in

BOT = Identity(42, "Wire_Bot")
BOT_USER = {"id": 42, "is_bot": True, "first_name": "Wire"}
ADA = {"id": 1, "is_bot": False, "first_name": "Ada", "last_name": "L"}
GROUP = {"id": -100, "type": "supergroup", "title": "Team"}
PHOTO = [{"file_id": "small", "width": 90}, {"file_id": "large", "width": 1280, "file_size": 7}]


def message(text="", **fields):
    written = {"text": text, "entities": entities_in(text)} if text else {}
    return {"message_id": 5, "date": 1000, "chat": GROUP, "from": ADA} | written | fields


def mapped(text="", **fields):
    return to_inbound({"update_id": 9, "message": message(text, **fields)}, BOT)


@pytest.mark.parametrize(
    ("written", "text", "addressed"),
    [
        ("@wire_bot hello", "hello", True),
        ("🦊🦊 ask @WIRE_BOT about 🦊 @wire_bot", "🦊🦊 ask about 🦊", True),
        ("@wire_bot\n    indented\n      more", "indented\n      more", True),
        ("@wire_bot", "", True),
        ("@wire_bot /stop", "/stop", True),
        ("@wire_bot tell @other_bot", "tell @other_bot", True),
        ("@wire_bot2 hello", "@wire_bot2 hello", False),
        ("mail me@wire_bot.org", "mail me@wire_bot.org", False),
        ("/stop", "/stop", False),
        ("/model@wire_bot fast", "/model fast", True),
        ("try /stop", "try /stop", False),
        ("/usr/bin is full", "/usr/bin is full", False),
    ],
)
def test_addressing_in_a_group(written, text, addressed):
    inbound = mapped(written)
    assert (inbound.text, inbound.addressed) == (text, addressed)


def test_the_time_is_telegrams():
    assert mapped("hello").sent_at == 1000


def test_another_bots_command_is_dropped():
    assert mapped("/stop@other_bot") is None


def test_a_mention_by_name_and_a_hidden_link():
    entities = [
        {"type": "text_mention", "offset": 0, "length": 4, "user": BOT_USER},
        {"type": "text_link", "offset": 10, "length": 4, "url": "https://example.org/a"},
    ]
    inbound = mapped("Wire read this now", entities=entities)
    assert (inbound.text, inbound.addressed) == ("read this (https://example.org/a) now", True)


def test_a_reply_to_the_bot_is_addressed_and_quoted():
    inbound = mapped("why?", reply_to_message=message("Because.", message_id=3, **{"from": BOT_USER}))
    assert (inbound.addressed, inbound.quoted) == (True, Earlier("3", "Wire", "Because."))


def test_a_reply_to_a_person_quotes_the_chosen_part():
    inbound = mapped("why?", reply_to_message=message("One. Two.", message_id=3), quote={"text": "Two."})
    assert (inbound.addressed, inbound.quoted) == (False, Earlier("3", "Ada L", "Two."))


def test_a_reply_to_a_photo_brings_the_photo():
    inbound = mapped("@wire_bot what is this?", reply_to_message=message(photo=PHOTO))
    assert inbound.attachments == (Attachment("photo.jpg", "image/jpeg", 7, "large"),)


def test_a_topics_opening_is_no_reply():
    opening = message(forum_topic_created={"name": "Plans"}, **{"from": BOT_USER})
    inbound = mapped("hello", reply_to_message=opening, message_thread_id=3, is_topic_message=True)
    assert (inbound.route.thread, inbound.addressed, inbound.quoted) == ("3", False, None)


def test_a_reply_chain_is_no_topic():
    assert mapped("hello", message_thread_id=3).route == Route("-100", reply_to="5")


def test_the_key_does_not_depend_on_the_update_id():
    assert to_inbound({"update_id": 1, "message": message("a")}, BOT).key == mapped("a").key
    assert mapped("a", chat=GROUP | {"id": -200}).key != mapped("a").key


def test_an_anonymous_admin_is_the_group():
    inbound = mapped("hello", sender_chat=GROUP, **{"from": {"id": 1087968824, "is_bot": True}})
    assert inbound.sender == Sender("-100", "Team")


@pytest.mark.parametrize(
    "fields", [{"new_chat_members": [ADA]}, {"migrate_to_chat_id": -200}, {"text": "a", "is_automatic_forward": True}]
)
def test_what_no_person_wrote_is_dropped(fields):
    assert to_inbound({"update_id": 1, "message": message() | fields}, BOT) is None


def test_a_caption_is_the_text():
    inbound = mapped(photo=PHOTO, caption="@wire_bot look", caption_entities=entities_in("@wire_bot look"))
    assert (inbound.text, inbound.addressed, inbound.attachments[0].ref) == ("look", True, "large")


@pytest.mark.parametrize(
    ("fields", "attachment"),
    [
        ({"document": {"file_id": "f"}}, Attachment("document", "application/octet-stream", 0, "f")),
        ({"voice": {"file_id": "f", "file_size": 3}}, Attachment("voice", "audio/ogg", 3, "f")),
        ({"sticker": {"file_id": "f"}}, Attachment("sticker", "")),
        ({"venue": {}, "location": {}}, Attachment("venue", "")),
    ],
)
def test_other_kinds_are_attachments(fields, attachment):
    assert mapped(**fields).attachments == (attachment,)

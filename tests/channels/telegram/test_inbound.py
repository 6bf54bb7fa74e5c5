import pytest

from channels.inbound import Attachment, Earlier, Route, Sender
from channels.telegram.inbound import Wordings, to_event
from channels.telegram.vocabulary import Identity
from tests.fakes.telegram import entities_in

BOT = Identity(42, "Wire_Bot")
BOT_USER = {"id": 42, "is_bot": True, "first_name": "Wire"}
ADA = {"id": 1, "is_bot": False, "first_name": "Ada", "last_name": "L"}
GROUP = {"id": -100, "type": "supergroup", "title": "Team"}
PHOTO = [{"file_id": "small", "width": 90}, {"file_id": "large", "width": 1280, "file_size": 7}]
POINT = {"latitude": 52.52, "longitude": 13.405}
CHANNEL_POST = {
    "type": "channel",
    "date": 900,
    "chat": {"id": -9, "type": "channel", "title": "News"},
    "message_id": 5,
    "author_signature": "Kim",
}


def message(text="", **fields):
    written = {"text": text, "entities": entities_in(text)} if text else {}
    return {"message_id": 5, "date": 1000, "chat": GROUP, "from": ADA} | written | fields


def mapped(text="", **fields):
    return to_event({"update_id": 9, "message": message(text, **fields)}, BOT)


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
    assert (inbound.addressed, inbound.quoted) == (True, Earlier("3", "Wire", "Because.", (), "42", 1000))


def test_a_reply_to_a_person_quotes_the_chosen_part():
    inbound = mapped("why?", reply_to_message=message("One. Two.", message_id=3), quote={"text": "Two."})
    assert (inbound.addressed, inbound.quoted) == (False, Earlier("3", "Ada L", "Two.", (), "1", 1000))


@pytest.mark.parametrize("kind", ["photo", "document", "voice", "audio", "video", "sticker"])
def test_a_reply_to_a_file_brings_the_file(kind):
    file = PHOTO if kind == "photo" else {"file_id": "large"}
    inbound = mapped("@wire_bot what is this?", reply_to_message=message(**{kind: file}))
    assert (inbound.attachments, [attachment.ref for attachment in inbound.quoted.attachments]) == ((), ["large"])


def test_a_reply_to_a_service_message_quotes_nothing():
    assert mapped("welcome", reply_to_message=message(new_chat_members=[ADA])).quoted is None


def test_a_quote_from_another_chat():
    outside = {"origin": CHANNEL_POST, "chat": CHANNEL_POST["chat"], "message_id": 5, "photo": PHOTO}
    quoted = mapped("translate this", external_reply=outside, quote={"text": "Guten Tag", "position": 0}).quoted
    assert (quoted.author, quoted.text, quoted.attachments[0].ref) == ("News (Kim)", "Guten Tag", "large")
    assert quoted.id != "5"


@pytest.mark.parametrize(
    ("origin", "name"),
    [
        ({"type": "user", "sender_user": ADA}, "Ada L"),
        ({"type": "hidden_user", "sender_user_name": 'R"]\n'}, 'R\\"]\\n'),
        ({"type": "chat", "sender_chat": GROUP}, "Team"),
        (CHANNEL_POST, "News (Kim)"),
    ],
)
def test_a_forward_names_its_author(origin, name):
    inbound = mapped("One.\nTwo.", forward_origin=origin | {"date": 900})
    assert (inbound.text, inbound.forwarded) == (f'[Forwarded from "{name}"]\n> One.\n> Two.', True)


@pytest.mark.parametrize("words", ["/new", "/new@wire_bot", "/new@other_bot", "@wire_bot /approve"])
def test_forwarded_words_neither_command_nor_address_the_bot(words):
    inbound = mapped(words, forward_origin=CHANNEL_POST)
    assert (inbound.text, inbound.addressed) == (f'[Forwarded from "News (Kim)"]\n> {words}', False)


def test_the_marks_of_one_press_of_send():
    assert mapped(photo=PHOTO, media_group_id="77").album == "77"
    assert [mapped(text).incomplete for text in ("short", "a" * 4000, "🦊" * 2000)] == [False, True, True]


def edited(text="", edit_date=1100, **fields):
    return to_event({"update_id": 9, "edited_message": message(text, edit_date=edit_date, **fields)}, BOT)


def test_an_edit_names_its_message_and_has_a_key_of_its_own():
    edit = edited("@wire_bot two").as_message()
    assert (edit.text, edit.edited, edit.addressed, edit.route.reply_to, edit.sent_at) == ("two", True, True, "5", 1100)
    assert edit.key == edited("@wire_bot two").key
    assert len({mapped("one").key, edited("one").key, edited("two").key, edited("one", 1200).key}) == 4


def test_a_moving_live_location_is_no_edit():
    assert edited(location=POINT | {"live_period": 900}) is None


def test_only_edits_that_change_the_words_are_news():
    wordings = Wordings()
    assert wordings.is_news(mapped("one"))
    assert not wordings.is_news(edited("one", link_preview_options={"is_disabled": True}))
    assert wordings.is_news(edited("two", 1200))
    assert wordings.is_news(edited("two", 1200)), "an update that was not stored is delivered again"
    assert not wordings.is_news(edited("two", 1300))
    assert wordings.is_news(edited("one", 1400))


def test_a_topics_opening_is_no_reply():
    opening = message(forum_topic_created={"name": "Plans"}, **{"from": BOT_USER})
    inbound = mapped("hello", reply_to_message=opening, message_thread_id=3, is_topic_message=True)
    assert (inbound.route.thread, inbound.addressed, inbound.quoted) == ("3", False, None)


def test_a_reply_chain_is_no_topic():
    assert mapped("hello", message_thread_id=3).route == Route("-100", reply_to="5")


def test_the_key_does_not_depend_on_the_update_id():
    assert to_event({"update_id": 1, "message": message("a")}, BOT).key == mapped("a").key
    assert mapped("a", chat=GROUP | {"id": -200}).key != mapped("a").key


def test_an_anonymous_admin_is_the_group():
    inbound = mapped("hello", sender_chat=GROUP, **{"from": {"id": 1087968824, "is_bot": True}})
    assert inbound.sender == Sender("-100", "Team")


@pytest.mark.parametrize(
    "fields",
    [
        {"new_chat_members": [ADA]},
        {"pinned_message": {"message_id": 3, "text": "pinned"}},
        {"message_auto_delete_timer_changed": {"message_auto_delete_time": 86400}},
        {"write_access_allowed": {}},
        {"forum_topic_edited": {"name": "Plans"}},
        {"text": "a", "is_automatic_forward": True},
    ],
)
def test_what_no_person_wrote_is_dropped(fields):
    assert to_event({"update_id": 1, "message": message() | fields}, BOT) is None


def test_a_caption_is_the_text():
    inbound = mapped(photo=PHOTO, caption="@wire_bot look", caption_entities=entities_in("@wire_bot look"))
    assert (inbound.text, inbound.addressed, inbound.attachments[0].ref) == ("look", True, "large")


@pytest.mark.parametrize(
    ("fields", "attachment"),
    [
        ({"document": {"file_id": "f"}}, Attachment("document", "application/octet-stream", 0, "f")),
        ({"voice": {"file_id": "f", "file_size": 3}}, Attachment("voice note", "audio/ogg", 3, "f", voice=True)),
        ({"audio": {"file_id": "f", "file_name": "a.mp3"}}, Attachment("a.mp3", "audio/mpeg", 0, "f")),
        ({"sticker": {"file_id": "f", "is_animated": False}}, Attachment("sticker.webp", "image/webp", 0, "f")),
        ({"game": {"title": "Chess"}}, Attachment("game", "")),
        ({"hologram": {"file_id": "f"}}, Attachment("this kind of message", "")),
        ({"hologram": {"file_id": "f"}, "caption": "look"}, Attachment("this kind of message", "")),
        ({}, Attachment("this kind of message", "")),
    ],
)
def test_other_kinds_are_attachments(fields, attachment):
    assert mapped(**fields).attachments == (attachment,)


OPTIONS = [{"text": "Yes", "voter_count": 2}, {"text": "No", "voter_count": 0}]
TASKS = [{"id": 1, "text": "Milk", "completion_date": 990}, {"id": 2, "text": "Eggs"}]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"sticker": {"file_id": "f", "is_animated": True, "is_video": False, "emoji": "👍"}}, "[Sticker: 👍]"),
        ({"sticker": {"file_id": "f", "is_animated": False, "is_video": True}}, "[Sticker]"),
        ({"location": POINT}, "[Location: latitude 52.52, longitude 13.405]"),
        (
            {"location": POINT, "venue": {"location": POINT, "title": "Zoo", "address": "Park 1"}},
            "[Place: Zoo, Park 1, at latitude 52.52, longitude 13.405]",
        ),
        ({"contact": {"phone_number": "+4930123", "first_name": "Bo"}}, "[Contact: Bo, +4930123]"),
        (
            {"poll": {"question": "Lunch?", "options": OPTIONS, "total_voter_count": 2, "type": "regular"}},
            "[Poll: Lunch?]\n- Yes (votes: 2)\n- No (votes: 0)",
        ),
        ({"checklist": {"title": "Shop", "tasks": TASKS}}, "[Checklist: Shop]\n- [x] Milk\n- [ ] Eggs"),
        ({"dice": {"emoji": "🎲", "value": 4}}, "[Dice: 🎲 shows 4]"),
    ],
)
def test_what_is_no_file_is_put_into_words(fields, text):
    inbound = mapped(**fields)
    assert (inbound.text, inbound.attachments) == (text, ())
    assert mapped("and?", reply_to_message=message(**fields)).quoted.text == text

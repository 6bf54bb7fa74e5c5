from channels.base import Content
from channels.web import rooms
from channels.web.rooms import Asked, Rooms


def test_a_slow_page_gets_only_the_newest_draft_in_its_place():
    chats = Rooms()
    with chats.watch("chat", []) as (_, viewer):
        for n in range(10 * rooms.MAX_UNSENT):
            chats.show("chat", "question", "first", Content(f"draft {n}", ""))
            chats.show("chat", "question", "second", Content(None, "plain"))
        chats.show("chat", "question", "first", Content("final", ""))
        assert [event.get("html") or event["text"] for event in viewer.take()] == ["final", "plain"]


def test_a_page_that_falls_too_far_behind_starts_over_and_memory_stays_bounded():
    chats = Rooms()
    with chats.watch("chat", []) as (_, viewer):
        for n in range(rooms.MAX_UNSENT + 1):
            chats.ask("chat", str(n), Asked(str(n)))
        assert viewer.dropped
    with chats.watch("chat", []) as (transcript, _):
        assert len(transcript) == rooms.MAX_EXCHANGES
        assert transcript[-1]["text"] == str(rooms.MAX_UNSENT)
    for n in range(rooms.MAX_CHATS):
        chats.ask(f"other {n}", "question", Asked("hello"))
    with chats.watch("chat", []) as (transcript, _):
        assert transcript == []


def test_a_deleted_message_is_gone_for_open_and_new_pages():
    chats = Rooms()
    chats.show("chat", "question", "spare", Content("text", ""))
    with chats.watch("chat", []) as (_, viewer):
        chats.show("chat", "question", "spare", None)
        assert viewer.take() == [{"type": "deleted", "exchange": "question", "id": "spare"}]
    with chats.watch("chat", []) as (transcript, _):
        assert transcript == []

from channels.base import Content
from channels.web import rooms
from channels.web.rooms import Rooms


def test_a_slow_page_gets_only_the_newest_draft_in_its_place():
    chats = Rooms()
    with chats.watch("chat") as viewer:
        for n in range(10 * rooms.MAX_UNSENT):
            chats.show("chat", "question", "first", Content(f"draft {n}", ""))
            chats.show("chat", "question", "second", Content(None, "plain"))
        chats.show("chat", "question", "first", Content("final", ""))
        assert [event.get("html") or event["text"] for event in viewer.take()] == ["final", "plain"]


def test_a_page_that_falls_too_far_behind_starts_over_and_memory_stays_bounded():
    chats, exchanges = Rooms(), [str(n) for n in range(rooms.MAX_UNSENT + 1)]
    with chats.watch("chat") as viewer:
        for exchange in exchanges:
            chats.show("chat", exchange, exchange, Content("text", ""))
        assert viewer.dropped
    assert [each for each in exchanges if chats.written("chat", each).messages] == exchanges[-rooms.MAX_EXCHANGES :]
    for n in range(rooms.MAX_CHATS):
        chats.set_status(f"other {n}", "question", "Working…")
    assert not chats.written("chat", exchanges[-1]).messages


def test_a_deleted_message_is_gone_for_open_and_new_pages():
    chats = Rooms()
    chats.show("chat", "question", "spare", Content("text", ""))
    with chats.watch("chat") as viewer:
        chats.show("chat", "question", "spare", None)
        assert viewer.take() == [{"type": "deleted", "exchange": "question", "id": "spare"}]
    assert chats.written("chat", "question").events() == []

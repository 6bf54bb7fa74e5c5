import pytest

from channels.base import Button
from channels.markup.page import Segment
from gateway.delivery.reply import Card
from tests.daemon import until
from tests.gateway.delivery.stage import STOP, Live, Stage

YES = Button("Yes", "/yes")


@pytest.mark.parametrize("rest", [[], ["After."]])
async def test_a_card_in_the_middle_of_a_message_splits_it_and_repeats_nothing(rest):
    stage = Stage(limits=lambda op, route: ())
    stage.latency = lambda op: 0
    live = Live(stage, draft_interval_s=0.001)
    await live.say(["Before."], 0)
    live.reply.show_card(Card("a", (Segment("note", "long " * 1000),), (YES,), status="Waiting…"))
    await until(lambda: "a" in live.reply.shown_cards)
    assert [shown.buttons for shown in stage.chats["1"].values()] == [(), (), (YES, STOP)]
    live.reply.show_card(Card("a", (Segment("note", "Decided."),)))
    await live.say(rest, 0)
    await live.finish()
    assert stage.outline() == ["Before.", "Decided.", *rest]

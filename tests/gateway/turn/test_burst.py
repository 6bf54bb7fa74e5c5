"""Many turns at once."""

import gc

from gateway.delivery.reply import Reply
from gateway.delivery.writer import Writer
from gateway.turn.response import Response
from providers.http.resting import CAN_REST
from providers.http.transport import Body
from tests.daemon import until
from tests.fakes.model import Answer, prose, words


async def test_replies_whose_streams_rest_arrive_whole(open_desk, model, monkeypatch):
    desk, chats, rests, rest = await open_desk(), [str(chat) for chat in range(60)], [], Body.rest
    monkeypatch.setattr(Body, "rest", lambda body: rests.append(rest(body)) or rests[-1])
    model.respond = lambda body: Answer(prose(40), delay_s=0.02)
    await desk.intake.receive(*(desk.message("hello", chat, user=chat) for chat in chats))
    await desk.idle()

    assert any(rests) == CAN_REST
    assert all(words(desk.shown(chat)) == words(prose(40)) for chat in chats)


async def test_a_finished_turn_is_freed_without_the_collector(open_desk):
    def kept():
        return [each for each in gc.get_objects() if type(each) in (Reply, Writer, Response)]

    # Unlike the daemon's loop, this one keeps a cancelled timer and its context until the timer would be due.
    desk = await open_desk(providers={"main": {"idle_timeout_s": 1}})
    gc.collect()
    before = kept()
    gc.disable()
    try:
        await desk.ask()
        await until(lambda: all(each in before for each in kept()), 10)
    finally:
        gc.enable()

"""Many turns at once."""

from providers.http.resting import CAN_REST
from providers.http.transport import StreamedBody
from tests.fakes.model import Answer, prose, words


async def test_replies_whose_streams_rest_arrive_whole(open_desk, model, monkeypatch):
    desk, chats, rests, rest = await open_desk(), [str(chat) for chat in range(60)], [], StreamedBody.rest
    monkeypatch.setattr(StreamedBody, "rest", lambda body, begin: rests.append(rest(body, begin)) or rests[-1])
    model.respond = lambda body: Answer(prose(40), delay_s=0.02)
    await desk.intake.receive(*(desk.message("hello", chat, user=chat) for chat in chats))
    await desk.idle()

    assert any(rests) == CAN_REST
    assert all(words(desk.shown(chat)) == words(prose(40)) for chat in chats)

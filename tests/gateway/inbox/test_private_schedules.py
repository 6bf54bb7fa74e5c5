"""What was scheduled in private stays private when the chat does not."""

from dataclasses import replace

from channels.inbound import Route
from tests.gateway.desk import DM, ROOM
from tests.gateway.inbox.test_schedules import open_office  # noqa: F401


async def test_a_private_reminder_leaves_a_chat_that_has_become_shared(open_office):  # noqa: F811
    office = await open_office()
    desk = office.desk
    await office.call("create", text="take the pills", in_s=600)

    async def private_chat(user):
        return Route("new", private=True)

    desk.channel.changing_audiences = True
    desk.channel.private_chat = private_chat
    desk.channel.route_to = lambda chat, thread: Route(chat, thread)
    message = desk.message("/schedules", ROOM)
    await desk.intake.receive(replace(message, route=replace(message.route, chat=DM)))
    await desk.sees("no schedules here")
    await office.at("03-03T12:11+01:00")
    assert (office.count("pills"), office.count("pills", "new")) == (0, 1)

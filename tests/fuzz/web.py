"""Whatever a page sends is stored as it was written, or refused with a reason."""

import json
from contextlib import asynccontextmanager

from channels.web.adapter import WebChannel
from gateway.http.web_chat.accepting import accept
from tests.fuzz.inbox import OPEN_TO_ALL, open_inbox
from tests.fuzz.mutation import encoded, json_mutator

_FILE = {"name": "a.ogg", "type": "audio/ogg", "data": "QUJD", "voice": True}
SEEDS = [
    encoded({"id": "a", "text": "Hello"}),
    encoded({"id": "b", "text": "", "files": [_FILE, _FILE]}),
    encoded({"id": "c", "text": "Hello again", "edits": "a"}),
    encoded({"id": "d", "text": "/model a", "clicked": True}),
    encoded({"id": "e", "rates": "a", "message": "m", "thumb": "down"}),
]
mutate = json_mutator(SEEDS, ["=", "/retry", "/allow 0123abcd"])


@asynccontextmanager
async def rig():
    async with open_inbox({"type": "web"} | OPEN_TO_ALL) as inbox:
        yield (inbox,)


async def check(data, inbox):
    inbox.attach(channel := WebChannel("bot", inbox.settings))
    with channel.rooms.watch("chat") as viewer:
        receipt = await accept(data, "chat", channel, inbox.store, inbox)
        json.dumps([receipt, *viewer.take()], allow_nan=False)
    jobs = await inbox.take_jobs()
    if receipt["type"] == "refused":
        assert receipt["why"]
        assert not jobs
    elif jobs:
        [job], sent = jobs, json.loads(data)
        assert (job.message if job.kind == "command" else job.messages[0]).text == sent["text"]
    else:
        assert "rates" in json.loads(data) or receipt["type"] == "unconfirmed"

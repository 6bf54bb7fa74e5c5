"""No event ends the sync, or costs the events that came with it. Anybody in a room chooses an event's content."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from channels.matrix.adapter import MatrixChannel
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import OPEN_TO_ALL, between, open_inbox
from tests.fuzz.mutation import encoded, json_mutator

BOT, USER = "@bot:example.com", "@a:example.com"


def event(content, kind="m.room.message", **fields):
    return {"type": kind, "event_id": "$1", "sender": USER, "origin_server_ts": 1000, "content": content} | fields


def text(body, **fields):
    return {"msgtype": "m.text", "body": body} | fields


_PILL = f'<mx-reply>a</mx-reply><a href="https://matrix.to/#/{BOT}">Bot</a> <a href="https://example.com">b</a>'
_THREAD = {"rel_type": "m.thread", "event_id": "$0", "is_falling_back": True, "m.in_reply_to": {"event_id": "$0"}}
_EDIT = {"m.relates_to": {"rel_type": "m.replace", "event_id": "$0"}, "m.new_content": text("b")}
_FILE = {"msgtype": "m.audio", "body": "a", "filename": "b", "url": "mxc://a/b", "info": {"mimetype": "a/b", "size": 1}}
_POLL = {"question": {"m.text": [{"body": "a"}]}, "answers": [{"org.matrix.msc1767.text": "b"}]}
_EVENTS = [
    event(text(f"> <{USER}> a\n\nBot: b", formatted_body=_PILL) | {"m.relates_to": _THREAD}),
    event(text("!model a") | {"m.mentions": {"user_ids": [BOT]}}),
    event(text("* b") | _EDIT),
    event(_FILE),
    event(_FILE, "m.sticker"),
    event({"msgtype": "dm.filament.gallery", "body": "a", "itemtypes": [_FILE]}),
    event({"msgtype": "m.location", "body": "a", "geo_uri": "geo:1.5,2.5"}),
    event({"m.poll": _POLL}, "m.poll.start"),
    event({"algorithm": "m.megolm.v1.aes-sha2", "session_id": "a"}, "m.room.encrypted"),
    event({"redacts": "$0"}, "m.room.redaction"),
    event({"membership": "join", "displayname": "A"}, "m.room.member", state_key=USER),
]
SEEDS = [encoded([each]) for each in _EVENTS]
mutate = json_mutator(SEEDS, ["$", "[", "](", "@bot", "</a>", "&#"])


class Platform(LoopbackServer):
    def routes(self):
        return [web.route("*", "/_matrix/client/{path:.*}", self._answer)]

    async def _answer(self, request):
        path, since = request.match_info["path"], request.query.get("since")
        if path == "v3/sync" and since == "1":
            rooms = b'{"join":{"!room:example.com":{"timeline":{"events":%s}}}}' % self.events
            return web.Response(body=b'{"next_batch":"2","rooms":%s}' % rooms, content_type="application/json")
        if path == "v3/sync":
            if since:
                self.finished.set()
            return web.json_response({"next_batch": since or "1"})
        if path.endswith("/event/$0"):
            return web.json_response(event(text("a"), event_id="$0"))
        if path.endswith(("/whoami", "/joined_members", "/m.replace")):
            return web.json_response({"user_id": BOT, "joined": {BOT: {"display_name": "Bot"}, USER: {}}, "chunk": []})
        return web.json_response({"errcode": "M_NOT_FOUND"}, status=404)


@asynccontextmanager
async def rig():
    async with Platform() as platform:
        settings = {"type": "matrix", "homeserver": platform.url, "access_token": "a-token"}
        async with open_inbox(settings | OPEN_TO_ALL) as inbox:
            yield platform, inbox


def _sound(words):
    return event(text(words) | {"m.mentions": {"user_ids": [BOT]}}, event_id=f"${words}")


async def check(data, platform, inbox):
    platform.events, platform.finished = between(_sound("before"), data, _sound("after")), asyncio.Event()
    await inbox.check(MatrixChannel("bot", inbox.settings), platform.finished)

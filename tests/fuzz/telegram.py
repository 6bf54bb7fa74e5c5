"""No update ends the polling, or costs the updates that came with it."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from channels.telegram.adapter import TelegramChannel
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import OPEN_TO_ALL, between, open_inbox
from tests.fuzz.mutation import encoded, json_mutator

ME = {"id": 42, "is_bot": True, "first_name": "Bot", "username": "the_bot"}
USER = {"id": 7, "is_bot": False, "first_name": "A", "last_name": "B", "language_code": "de"}
PRIVATE, GROUP = {"id": 7, "type": "private", "first_name": "A"}, {"id": -100, "type": "supergroup", "title": "G"}
FILE = {"file_id": "f", "file_size": 9, "file_name": "a.pdf", "mime_type": "application/pdf", "width": 5}
PLACE = {"latitude": 1.5, "longitude": 2.5}
ORIGIN = {"type": "channel", "chat": GROUP, "date": 1, "author_signature": "S"}


def message(chat=PRIVATE, **fields):
    return {"message_id": 5, "date": 1, "chat": chat, "from": USER} | fields


def _entity(kind, offset, length, **fields):
    return {"type": kind, "offset": offset, "length": length} | fields


_ENTITIES = [_entity("mention", 0, 8), _entity("pre", 9, 4, language="py"), _entity("blockquote", 12, 5)]
_LINKS = [_entity("text_link", 0, 2, url="https://example.com"), _entity("text_mention", 3, 1, user=ME)]
_BLOCKS = [
    {"type": "heading", "size": 2, "text": ["a", {"type": "bold", "text": "b"}, {"type": "mention", "text": "@c"}]},
    {"type": "list", "items": [{"label": "1.", "value": 1, "blocks": [{"type": "pre", "text": "d"}]}]},
    {"type": "table", "cells": [[{"text": "e", "colspan": 2, "rowspan": 2}], [{"text": "f"}]], "caption": "g"},
    {"type": "photo", "photo": [FILE], "caption": {"text": "h", "credit": "i"}},
]
_UPDATES = [
    {"message": message(GROUP, text="@the_bot a😀\nb c d", entities=_ENTITIES, reply_to_message=message(text="e"))},
    {"message": message(GROUP, text="/model@the_bot a", is_topic_message=True, message_thread_id=3)},
    {"message": message(caption="ab c", caption_entities=_LINKS, photo=[FILE, FILE], media_group_id="9")},
    {"message": message(document=FILE, forward_origin=ORIGIN, direct_messages_topic={"topic_id": 3})},
    {"message": message(voice=FILE, external_reply={"origin": ORIGIN, "sticker": FILE}, quote={"text": "a"})},
    {"message": message(venue={"title": "a", "address": "b", "location": PLACE}, sender_chat=GROUP)},
    {"message": message(poll={"question": "a", "options": [{"text": "b", "voter_count": 1}], "total_voter_count": 1})},
    {"message": message(rich_message={"blocks": _BLOCKS})},
    {"edited_message": message(text="a", edit_date=2)},
    {"callback_query": {"id": "1", "from": USER, "message": message(), "data": "/stop"}},
    {"stopped_message_generation": {"chat": PRIVATE, "draft_id": 1}},
]
SEEDS = [encoded([{"update_id": 2} | update]) for update in _UPDATES] + [b"[1]"]
mutate = json_mutator(SEEDS, ["@the_bot", "`", "/new"])


class Platform(LoopbackServer):
    def routes(self):
        return [web.post("/{token}/{method}", self._answer)]

    async def _answer(self, request):
        if request.match_info["method"] == "setMyCommands":
            raise web.HTTPBadRequest  # Translating the other menus would take most of the time.
        result = encoded(ME if request.match_info["method"] == "getMe" else True)
        if request.match_info["method"] == "getUpdates":
            result, self.updates = self.updates, b"[]"
            if (await request.json()).get("offset") == 4:
                self.finished.set()
        return web.Response(body=b'{"ok":true,"result":%s}' % result, content_type="application/json")


@asynccontextmanager
async def rig():
    async with Platform() as platform:
        settings = {"type": "telegram", "token": "42:" + "a" * 35, "api_base_url": platform.url}
        async with open_inbox(settings | OPEN_TO_ALL) as inbox:
            yield platform, inbox


def _sound(number, text):
    return {"update_id": number, "message": message({"id": 987, "type": "private"}, message_id=number, text=text)}


async def check(data, platform, inbox):
    platform.updates, platform.finished = between(_sound(1, "before"), data, _sound(3, "after")), asyncio.Event()
    await inbox.check(TelegramChannel("bot", inbox.settings), platform.finished)

"""No envelope ends the socket, or costs the envelopes around it."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from channels.slack.adapter import SlackChannel
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import OPEN_TO_ALL, open_inbox
from tests.fuzz.mutation import encoded, json_mutator

FILE = {"id": "F1", "name": "a.txt", "mimetype": "text/plain", "size": 3, "url_private": "https://files.slack.com/a"}


def message(channel="D1", **fields):
    return {"type": "message", "channel": channel, "user": "U1", "team": "T1", "ts": "1.000001", "text": "a"} | fields


def _envelope(payload, name="e"):
    return {"type": "events_api", "envelope_id": name, "payload": payload}


_SPANS = [{"type": "text", "text": "a", "style": {"bold": True}}, {"type": "user", "user_id": "U2"}]
_SECTION = {"type": "rich_text_section", "elements": [*_SPANS, {"type": "link", "url": "https://example.com"}]}
_BLOCKS = [
    {"type": "rich_text", "elements": [{"type": "rich_text_list", "indent": 1, "offset": 2, "elements": [_SECTION]}]},
    {"type": "table", "rows": [[{"type": "raw_text", "text": "a|b"}, _SECTION]]},
    {"type": "section", "text": {"type": "mrkdwn", "text": "a"}, "accessory": {"type": "image", "alt_text": "b"}},
]
_CARDS = [
    {"title": "a", "title_link": "https://example.com", "fields": [{"title": "b", "value": "c"}], "files": [FILE]},
    {"is_share": True, "ts": "1.0", "author_id": "U2", "text": "d", "message_blocks": [{"message": {"blocks": []}}]},
]
_EVENTS = [
    message("C1", type="app_mention", text="<@UBOT> <@U2|b> <https://example.com|c> &lt;", thread_ts="0.5"),
    message(text="", blocks=_BLOCKS),
    message(attachments=_CARDS, files=[FILE, {"id": "F2", "file_access": "check_file_info"}], subtype="file_share"),
    message(subtype="message_changed", message=message(text="b", edited={"ts": "2.0"}), previous_message=message()),
    {"type": "agent_session_stopped", "channel": "D1", "user": "U1", "thread_ts": "1.0", "event_ts": "2.0"},
    {"type": "app_home_opened", "tab": "messages", "channel": "D1", "user": "U1"},
]
_CLICK = {"type": "block_actions", "user": {"id": "U1"}, "actions": [{"value": "/stop", "action_ts": "3.0"}]}
_PAYLOADS = [
    *({"event": event} for event in _EVENTS),
    _CLICK | {"channel": {"id": "C1"}, "message": message()},
    {"command": "/draftwire", "text": "new", "channel_id": "C1", "user_id": "U1", "trigger_id": "t"},
]
SEEDS = [encoded(_envelope(payload)) for payload in _PAYLOADS]
mutate = json_mutator(SEEDS, ["<@UBOT>", "<", "|", ">", "&amp;"])


class Platform(LoopbackServer):
    def routes(self):
        return [web.route("*", "/api/{method}", self._answer), web.get("/socket", self._socket)]

    async def _answer(self, request):
        """One answer holds what each of the methods gives."""
        me = {"user_id": "UBOT", "bot_id": "B1", "team_id": "T1"}
        return web.json_response({"ok": True, "url": f"{self.url}/socket", "user": {"name": "a"}, "file": FILE} | me)

    async def _socket(self, request):
        frames, finished, socket = self.frames, self.finished, web.WebSocketResponse()
        await socket.prepare(request)
        for frame in (encoded({"type": "hello"}), *frames):
            await socket.send_str(frame.decode())
        waiting = {"before", "after"}
        async for frame in socket:
            waiting -= {str(frame.json()["envelope_id"])}
            if not waiting:
                finished.set()
        return socket


@asynccontextmanager
async def rig():
    async with Platform() as platform:
        settings = {
            "type": "slack",
            "bot_token": "xoxb-1",
            "app_token": "xapp-1",
            "api_base_url": f"{platform.url}/api",
        }
        async with open_inbox(settings | OPEN_TO_ALL) as inbox:
            yield platform, inbox


def _sound(ts, text):
    # Most seeds are in the same chat, whose messages are handled in order.
    return encoded(_envelope({"event": message(ts=ts, text=text)}, text))


async def check(data, platform, inbox):
    platform.frames, platform.finished = [_sound("987.1", "before"), data, _sound("987.2", "after")], asyncio.Event()
    await inbox.check(SlackChannel("bot", inbox.settings), platform.finished)

"""No event ends the gateway's session, or costs the events around it."""

from contextlib import asynccontextmanager, suppress
from unittest.mock import patch

from aiohttp import web

from channels.discord.adapter import DiscordChannel
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import OPEN_TO_ALL, open_inbox
from tests.fuzz.mutation import encoded, json_mutator

ME = {"id": "42", "username": "bot", "discriminator": "0", "avatar": None, "bot": True}
USER = {"id": "7", "username": "a", "global_name": "A"}
NOW = "2999-01-01T00:00:00+00:00"
IN_SERVER = {"guild_id": "9", "member": {"roles": ["3"], "nick": "B", "user": USER}}
MEDIA = {"url": "https://example.com/a.png", "proxy_url": "https://example.com/b.png", "content_type": "image/png"}


def message(content="a", **fields):
    sound = {"id": "5", "channel_id": "6", "type": 0, "author": USER, "mentions": [], "mention_roles": []}
    return sound | {"timestamp": NOW, "content": content} | fields


_EMBED = {"title": "a", "url": "https://example.com", "fields": [{"name": "b", "value": "c"}], "image": MEDIA}
_CARD = {"type": 17, "components": [{"type": 2, "label": "a"}, {"type": 12, "items": [{"media": MEDIA}]}]}
_POLL = {"question": {"text": "a"}, "answers": [{"answer_id": 1, "poll_media": {"text": "b"}}]}
_MESSAGES = [
    message("<@42> <#6> <@&3> <:a:1> <t:1:R>", mentions=[ME], mention_roles=["3"], **IN_SERVER),
    message(type=19, referenced_message=message(embeds=[_EMBED], author=ME)),
    message(attachments=[MEDIA | {"filename": "a.png", "size": 1}], flags=8192, components=[_CARD]),
    message(poll=_POLL, sticker_items=[{"id": "1", "name": "a", "format_type": 1}]),
    message("", message_snapshots=[{"message": {"content": "a", "embeds": [_EMBED]}}]),
]
_INTERACTION = {"id": "8", "token": "t", "channel_id": "6", "locale": "de"}
_EVENTS = [
    *(("MESSAGE_CREATE", each) for each in _MESSAGES),
    ("MESSAGE_UPDATE", message(edited_timestamp=NOW)),
    ("INTERACTION_CREATE", _INTERACTION | {"type": 3, "user": USER, "data": {"custom_id": "/stop"}}),
    ("INTERACTION_CREATE", _INTERACTION | IN_SERVER | {"type": 2, "data": {"name": "a", "options": [{"value": 1}]}}),
]
SEEDS = [encoded([name, payload]) for name, payload in _EVENTS]
_mutate_payload = json_mutator([encoded(payload) for _, payload in _EVENTS], ["<@42>", "<t:", "9999999999", ">"])


def _parts(data):
    return data[1:-1].split(b", ", 1)


def mutate(data, random):
    """The frame around an event is the SDK's to read, so it stays sound."""
    name, payload = _parts(data)
    return b"[%s, %s]" % (name, _mutate_payload(payload, random))


class Platform(LoopbackServer):
    def routes(self):
        return [web.get("/gateway", self._socket), web.route("*", "/api/{path:.*}", self._answer)]

    async def _answer(self, request):
        """One answer holds the bot, its application and a channel."""
        application = {"name": "a", "description": "", "icon": None, "bot_public": False, "owner": ME}
        answer = ME | application | {"bot_require_code_grant": False, "verify_key": "", "type": 0, "guild_id": "9"}
        # The SDK takes no charset in this header.
        body = encoded([] if request.path.endswith(("/roles", "/commands")) else answer)
        return web.Response(body=body, content_type="application/json")

    async def _socket(self, request):
        events, socket = self.events, web.WebSocketResponse()
        await socket.prepare(request)
        with suppress(ConnectionError):
            await socket.send_json({"op": 10, "d": {"heartbeat_interval": 60_000}})
            await socket.receive()
            for name, payload in map(_parts, events):
                await socket.send_str((b'{"op":0,"s":1,"t":%s,"d":%s}' % (name, payload)).decode())
            async for _ in socket:
                pass
        return socket


@asynccontextmanager
async def rig():
    async with Platform() as platform:
        addresses = {"api_base_url": f"{platform.url}/api", "gateway_url": f"ws{platform.url[4:]}/gateway"}
        async with open_inbox({"type": "discord", "token": "a-token"} | addresses | OPEN_TO_ALL) as inbox:
            # Translating the commands would take most of the time.
            with patch("channels.discord.outbound.slash_commands", lambda commands: []):
                yield platform, inbox


def _sound(number, text):
    return encoded(["MESSAGE_CREATE", message(text, id=number)])


async def check(data, platform, inbox):
    platform.events = [_sound("987", "before"), data, _sound("988", "after")]
    # Discord is sent no acknowledgement.
    await inbox.check(DiscordChannel("bot", inbox.settings), inbox.got_last)

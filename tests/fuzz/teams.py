"""An activity becomes events or is refused as malformed, and any text that it holds makes a card that Teams takes."""

from contextlib import asynccontextmanager

from channels.base import Button, Content
from channels.inbound import Said, message_of
from channels.state import NoState
from channels.teams.api import Api
from channels.teams.cards import card
from channels.teams.files import Downloads, Uploads
from channels.teams.inbound import Mapper
from channels.teams.settings import TeamsSettings
from config.payloads import MALFORMED, parse
from tests.fakes.platform import GROUP, Place
from tests.fakes.teams import OTHER_TENANT, SECRET, TENANT, FakeTeams
from tests.fuzz.mutation import encoded, json_mutator

_TEAMS = FakeTeams()
_TEAMS.url = "https://smba.trafficmanager.net"
_IMAGE = ("a.png", "image/png", b"")
_QUOTE = '<blockquote itemtype="http://schema.skype.com/Reply" itemid="1"><p itemprop="preview">a</p></blockquote>'
_CLICK = {"action": {"data": {"command": "/stop"}}}
_UPLOAD = dict.fromkeys(("name", "uploadUrl", "contentUrl", "uniqueId", "fileType"), "a")
_CONSENT = {"action": "accept", "context": {"key": "a", "size": 1}, "uploadInfo": _UPLOAD}
_ACTIVITIES = [
    _TEAMS.message("1. **a**\n\n   > `b`\n\n| c |\n|---|\n| [d](https://example.com) |", files=[_IMAGE]),
    _TEAMS.message("a", Place(2, group=True, thread=7), files=[_IMAGE, ("b.txt", "text/plain", b"")]),
    _TEAMS.message("a", GROUP) | {"attachments": [{"contentType": "text/html", "content": _QUOTE}]},
    _TEAMS.activity("invoke", name="adaptiveCard/action", value=_CLICK),
    _TEAMS.activity("invoke", name="fileConsent/invoke", replyToId="1", value=_CONSENT),
    _TEAMS.activity("messageReaction", replyToId="1", reactionsAdded=[{"type": "like"}]),
    _TEAMS.activity("messageDelete"),
]
SEEDS = list(map(encoded, _ACTIVITIES))
mutate = json_mutator(SEEDS, ["<at>", "</at>", "<blockquote", "\n- ", "```", "{{DATE("])


@asynccontextmanager
async def rig():
    settings = TeamsSettings(app_id=OTHER_TENANT, app_secret=SECRET, tenant_id=TENANT)
    api = Api(settings, 1)
    async with api.session:
        yield (Mapper(settings, Downloads(api, SECRET), Uploads(api, SECRET, NoState)),)


async def check(data, mapper):
    try:
        events = mapper.events(parse(data))
    except MALFORMED:
        return
    for text in filter(None, (message_of(event).text for event in events if isinstance(event, Said))):
        body = card(Content(text, text, (Button("Stop", "/stop"),)), "", [])["content"]["body"]
        assert body and all(block["inlines"] and all(run["text"] for run in block["inlines"]) for block in body)

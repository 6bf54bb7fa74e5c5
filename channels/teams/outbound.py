"""The activities that the bot sends. No I/O."""

import re

from channels.abilities import StreamUpdate
from channels.base import Content
from channels.inbound import Route, Sender
from channels.teams.cards import card
from config.language import tr
from config.payloads import Json

MAX_STATUS = 1000
THUMBS = {"feedbackLoop": {"type": "default"}}


def mention(person: Sender) -> str:
    name = " ".join(re.sub(r"[<>&\[\]()*_`\\~{}$]", " ", person.name).split())
    return f"<at>{name or person.id}</at>"


def message(route: Route, content: Content, text_format: str) -> Json:
    heading = " ".join(map(mention, route.mentions))
    # Only a reply's first page begins with them. Elsewhere such a tag is escaped or in code.
    if not (content.text or "").startswith(heading):
        heading = ""
    mentions = [
        {"type": "mention", "text": mention(person), "mentioned": {"id": person.id, "name": person.name or person.id}}
        for person in (route.mentions if heading else ())
    ]
    if content.buttons:
        return {"type": "message", "attachments": [card(content, heading, mentions)]}
    if content.text is None:
        return {"type": "message", "text": content.plain, "textFormat": "plain"}
    return {
        "type": "message",
        "text": content.text,
        "textFormat": text_format,
        "entities": mentions,
        "channelData": THUMBS,
    }


def stream(route: Route, stream_id: str, update: StreamUpdate, text_format: str, *, final: bool = False) -> Json:
    """Each activity holds the whole text so far. Until there is any, it holds a status."""
    info: Json = {"streamId": stream_id} if stream_id else {}
    if final:
        info["streamType"] = "final"
        text = update.text or "…"
    else:
        info |= {"streamType": "streaming" if update.text else "informative", "streamSequence": update.sequence}
        text = update.text or _status(update)
    activity = {
        "type": "message" if final else "typing",
        "text": text,
        "textFormat": text_format,
        "entities": [{"type": "streaminfo", **info}],
        # Some of Microsoft's clients read only this copy.
        "channelData": info | THUMBS if final else info,
    }
    return activity | {"replyToId": route.reply_to} if route.reply_to else activity


def _status(update: StreamUpdate) -> str:
    names = ", ".join(re.sub(r"[^\w.-]", "", tool.name) for tool in update.tools if tool.state == "running")
    return (tr("Running {tools}…", tools=names) if names else tr("Working…"))[:MAX_STATUS]

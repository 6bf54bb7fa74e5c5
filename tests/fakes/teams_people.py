"""What people do in the fake Teams, and the signed calls by which the bot's webhook learns of it."""

import asyncio
import html
import json
import re
import time
from datetime import UTC, datetime
from functools import cache

import aiohttp
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.platform import PRIVATE

TENANT = "00000000-0000-4000-8000-00000000aaaa"
OTHER_TENANT = "00000000-0000-4000-8000-00000000bbbb"
TEAM, TEAM_GROUP = "19:team@thread.tacv2", "00000000-0000-4000-8000-00000000cccc"
ISSUER = "https://api.botframework.com"
CARD, CONSENT = "application/vnd.microsoft.card.adaptive", "application/vnd.microsoft.teams.card.file.consent"
FILE_CARD = "application/vnd.microsoft.teams.card.file.info"


@cache
def signing_key(kid):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def now_text():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


class People:
    """A part of `FakeTeams`, which holds the state."""

    def activity(self, kind, place=PRIVATE, user=1, **fields):
        conversation = {"id": self.chat_id(place), "tenantId": TENANT, "conversationType": "personal"}
        channel_data = {"tenant": {"id": TENANT}} | fields.pop("channelData", {})
        if place.thread:
            channel_data |= {"team": {"id": TEAM}, "channel": {"id": conversation["id"]}}
            conversation |= {"id": f"{conversation['id']};messageid={place.thread}", "conversationType": "channel"}
        elif place.group:
            conversation["conversationType"] = "groupChat"
        return {
            "type": kind,
            "id": str(next(self.ids)),
            "timestamp": now_text(),
            "channelId": "msteams",
            "serviceUrl": f"{self.url}/smba/",
            "from": {"id": f"29:user{user}", "name": f"User{user}", "aadObjectId": self.user_id(user)},
            "recipient": self.account,
            "conversation": conversation | ({"isGroup": True} if place.group else {}),
            "channelData": channel_data,
            "locale": "en-US",
        } | fields

    def message(self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, files=()):
        markup, entities = html.escape(text), []
        if mention and place.group:
            entities.append({"type": "mention", "mentioned": self.account, "text": "<at>Helper</at>"})
            text = f"<at>Helper</at>\xa0{text}"
            markup = f'<span itemtype="http://schema.skype.com/Mention" itemid="0">Helper</span>&nbsp;{markup}'
        if reply_to:
            entities.append({"type": "quotedReply", "quotedReply": self._quote(reply_to)})
            text = f'<quoted messageId="{reply_to}"/>{text}'
        attached = [self._attach(place, *file) for file in files]
        markup += '<attachment id="1"></attachment>' * attached.count(None)
        attached = [*filter(None, attached), {"contentType": "text/html", "content": f"<p>{markup}</p>"}]
        return self.activity(
            "message", place, user, text=text, textFormat="plain", entities=entities, attachments=attached
        )

    def _quote(self, id):
        if id in self.screen:
            author, text = self.account, self.screen[id].text
        else:
            author, text = self.written[id]["from"], re.sub("<at>.*</at>\xa0", "", self.written[id]["text"])
        return {"messageId": id, "senderId": author["id"], "senderName": author["name"], "preview": text[:200]}

    def _attach(self, place, name, media_type, content):
        """In a shared chat an image is pasted, and a file does not reach the bot."""
        self.files[id := str(next(self.ids))] = content
        if not place.group:
            return {
                "contentType": "application/vnd.microsoft.teams.file.download.info",
                "contentUrl": f"https://contoso.sharepoint.com/personal/{id}",
                "name": name,
                "content": {"downloadUrl": f"{self.url}/onedrive/{id}?tempauth=secret", "uniqueId": id},
            }
        if media_type.startswith("image/"):
            return {"contentType": "image/*", "contentUrl": f"{self.url}/smba/v3/attachments/{id}/views/original"}
        return None

    async def say(self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, bot=False, files=()):
        activity = self.message(
            text, place, user=user, mention=mention, reply_to=reply_to, files=[file] if file else files
        )
        if bot:
            activity["from"] = {"id": f"28:{self.user_id(user)}", "name": "Other bot"}
        self.written[activity["id"]] = activity
        self.push(activity)
        return activity["id"]

    async def repeat(self, message_id):
        self.push(self.written[message_id])

    async def edit(self, message_id, text, *, add_mention=False):
        old = self.written[message_id]
        place, user = self._place(old["conversation"]["id"]), int(old["from"]["id"].removeprefix("29:user"))
        new = self.message(text, place, user=user, mention=add_mention or bool(old["entities"])) | {"id": message_id}
        self.written[message_id] = new | {"timestamp": old["timestamp"]}
        del new["textFormat"]
        self.push(new | {"type": "messageUpdate", "channelData": new["channelData"] | {"eventType": "editMessage"}})

    async def take_back(self, message_id):
        old = self.written.pop(message_id)
        kept = {
            key: value for key, value in old.items() if key not in ("text", "textFormat", "entities", "attachments")
        }
        self.push(
            kept | {"type": "messageDelete", "channelData": old["channelData"] | {"eventType": "softDeleteMessage"}}
        )

    def _invoke(self, shown, user, name, value):
        id = f"f:{next(self.ids)}"
        return self.push(self.activity("invoke", shown.place, user, id=id, name=name, replyToId=shown.id, value=value))

    async def click(self, shown, label, *, user=1):
        action = {"type": "Action.Execute"} | json.loads(shown.buttons[label])
        self._invoke(shown, user, "adaptiveCard/action", {"action": action, "trigger": "manual"})

    async def give_feedback(self, shown, reaction, *, user=1):
        """Presses `like` or `dislike` under a message, which must have those buttons."""
        assert json.loads(shown.raw)["channelData"]["feedbackLoop"] == {"type": "default"}
        value = {"actionName": "feedback", "actionValue": {"reaction": reaction, "feedback": '{"feedbackText":""}'}}
        await self._invoke(shown, user, "message/submitAction", value)

    async def react(self, shown, emoji, *, user=1, remove=False):
        reaction = {"👍": "like", "👍🏽": "yes-tone3", "👎": "no", "🎉": "1f389_partypopper"}[emoji]
        change = {"reactionsRemoved" if remove else "reactionsAdded": [{"type": reaction}]}
        await self.push(self.activity("messageReaction", shown.place, user, replyToId=shown.id, **change))

    def answer_consent(self, shown, action="accept"):
        card = self._attachments[shown.id]
        value = {"action": action, "context": card["content"][f"{action}Context"]}
        if action == "accept":
            id = str(next(self.ids))
            value["uploadInfo"] = {
                "name": card["name"],
                "uploadUrl": f"{self.url}/onedrive/{id}?tempauth=secret",
                "contentUrl": f"https://contoso.sharepoint.com/personal/{id}",
                "uniqueId": id,
                "fileType": card["name"].rpartition(".")[2],
            }
        return self._invoke(shown, 1, "fileConsent/invoke", value)

    def open_offers(self):
        """The cards that still ask for consent to a file."""
        return [shown for shown in self.screen.values() if CONSENT in shown.raw]

    def press_stop(self, shown):
        """Teams' own button on a stream. It sends no event."""
        self.streams[shown.id]["ended"] = "Content stream was canceled by user."
        shown.open = False

    def token(self, activity, kid="k1", key=None, **changes):
        claims = {"iss": ISSUER, "aud": self.app_id, "serviceurl": activity["serviceUrl"]}
        claims |= {"nbf": int(time.time()), "exp": int(time.time()) + 3600} | changes
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, signing_key(key or kid), "RS256", {"kid": kid})

    async def deliver(self, activity, token=None):
        """Tries each replica once. Gives the last HTTP status, or 0 if none answered."""
        headers, status = {"Authorization": f"Bearer {token or self.token(activity)}"}, 0
        for url in self.webhooks:
            try:
                async with self._http.post(url, json=activity, headers=headers) as response:
                    status = response.status
            except (aiohttp.ClientError, TimeoutError):
                continue
            if status < 500:
                break
        return status

    def push(self, activity):
        async def keep_trying():
            async with self._order[activity["conversation"]["id"]]:
                while not 0 < await self.deliver(activity) < 500 and self.patient:
                    await asyncio.sleep(0.1)

        self.delivered.append(activity)
        return self._spawn(keep_trying())

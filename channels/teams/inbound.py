"""Turns an activity into an event. No I/O."""

import hashlib
import html
import re
from collections.abc import Sequence
from datetime import datetime

from channels.caching import remember
from channels.inbound import (
    UNKNOWN_KIND,
    Click,
    Deletion,
    Earlier,
    Edit,
    Event,
    Inbound,
    Reaction,
    Route,
    Sender,
    Thumb,
)
from channels.teams.api import SERVICE_URL
from channels.teams.files import Downloads, Uploads
from channels.teams.settings import TeamsSettings
from config.payloads import Json

BOT_PREFIX = "28:"
KNOWN_ACCOUNTS = 4096
TEAM_GROUP = "team_group"
"""The key in `Route.extra` for the id by which Graph knows the team."""
_QUOTE_MARK = re.compile(r"<quoted messageId=\"[^\"<]*\"\s*/>")
_OLD_QUOTE = re.compile(r"<blockquote([^<>]*schema\.skype\.com/Reply[^<>]*)>(.*?)</blockquote>", re.DOTALL)
_THUMBS: dict[str, Thumb] = {"like": "up", "yes": "up", "dislike": "down", "no": "down"}
"""The names of the feedback buttons and of the emoji. A skin tone follows a dash."""
_FORWARD = "schema.skype.com/Forward"


def seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def text_of_html(markup: str) -> str:
    markup = re.sub(r"<emoji\b[^<>]*?\balt=\"([^\"<>]*)\"[^<>]*>", r"\1", markup)
    markup = re.sub(r"<br\s*/?>|</(?:p|div|li|tr|pre|blockquote|h\d)>", "\n", markup)
    markup = re.sub(r"</t[dh]>", "\t", markup)
    return html.unescape(re.sub(r"<[^<>]*>", "", markup)).replace("\xa0", " ").strip()


def route_of(activity: Json, reply_to: str = "") -> Route:
    conversation = activity["conversation"]
    chat, _, thread = conversation["id"].partition(";messageid=")
    kind = conversation.get("conversationType")
    team = (activity.get("channelData") or {}).get("team") or {}
    extra = {SERVICE_URL: activity["serviceUrl"]}
    if team.get("aadGroupId"):
        extra[TEAM_GROUP] = team["aadGroupId"]
    if kind == "channel":
        thread = thread or reply_to
    # The id does not tell, because some group chats begin with `a:` too.
    return Route(chat, thread, kind == "personal", reply_to, extra, server=team.get("id") or "")


class Mapper:
    def __init__(self, settings: TeamsSettings, downloads: Downloads, uploads: Uploads) -> None:
        self._app_id = settings.app_id
        self._tenant_id = settings.tenant_id
        self._downloads = downloads
        self._uploads = uploads
        self._people: dict[str, str] = {}
        """The user ids of those who have written, by the account ids with which quotes name them."""

    def events(self, activity: Json) -> Sequence[Event]:
        kind, change = activity["type"], (activity.get("channelData") or {}).get("eventType")
        if kind == "messageDelete":
            return [Deletion(route_of(activity).chat, (activity["id"],))]
        author = activity["from"]
        # A targeted message is private, and its answer would be read by the whole chat. The package asks for none.
        if (
            author["id"].startswith(BOT_PREFIX)
            or author.get("role") == "bot"
            or activity["recipient"].get("isTargeted")
        ):
            return []
        if kind == "messageReaction" or activity.get("name") == "message/submitAction":
            return self._reactions(activity)
        if kind == "invoke" and activity.get("name") == "adaptiveCard/action":
            return self._clicks(activity)
        if kind == "invoke" and activity.get("name") == "fileConsent/invoke":
            route = route_of(activity, activity["replyToId"])
            return [self._uploads.deferred(route, self._sender(activity), activity["value"])]
        if (kind, change) == ("messageUpdate", "editMessage"):
            message = self._message(activity)
            wording = hashlib.sha256(ascii((activity.get("timestamp"), message.text)).encode()).hexdigest()[:16]
            return [Edit(f"{message.key}/{wording}", message)]
        return [self._message(activity)] if kind == "message" else []

    def _sender(self, activity: Json) -> Sender:
        author = activity["from"]
        user = (author.get("aadObjectId") or "").lower()
        is_ours = user and (author.get("tenantId") or self._tenant_id).lower() == self._tenant_id
        client = next(iter(_entities(activity, "clientInfo")), {})
        return Sender(
            remember(self._people, author["id"], user or author["id"], KNOWN_ACCOUNTS),
            author.get("name") or "",
            standing="member" if is_ours else "external",
            language=activity.get("locale") or client.get("locale") or "",
            timezone=activity.get("localTimezone") or client.get("timezone") or "",
        )

    def _reactions(self, activity: Json) -> list[Reaction]:
        """The buttons under an answer and an ordinary reaction count alike."""
        route, sender = route_of(activity, activity["replyToId"]), self._sender(activity)
        changes = [(each["type"].partition("-")[0], False) for each in activity.get("reactionsAdded") or ()]
        changes += [(each["type"].partition("-")[0], True) for each in activity.get("reactionsRemoved") or ()]
        if activity["type"] == "invoke":
            changes.append((activity["value"]["actionValue"]["reaction"], False))
        return [Reaction(route, sender, _THUMBS[name], removed) for name, removed in changes if name in _THUMBS]

    def _clicks(self, activity: Json) -> list[Click]:
        command = activity["value"]["action"]["data"]["command"]
        if not command.startswith("/"):
            return []
        route = route_of(activity)
        return [Click(f"{route.chat}/click/{activity['id']}", route, self._sender(activity), command)]

    def _message(self, activity: Json) -> Inbound:
        route, sender = route_of(activity, activity["id"]), self._sender(activity)
        attached = activity.get("attachments") or ()
        markup = "".join(each.get("content") or "" for each in attached if each["contentType"] == "text/html")
        quoted = self._quoted(activity, markup)
        text, is_mentioned = _text(activity, markup)
        files = self._downloads.attachments(attached, markup)
        return Inbound(
            f"{route.chat}/{activity['id']}",
            route,
            sender,
            text,
            seconds(activity.get("timestamp")),
            addressed=route.private or is_mentioned or bool(quoted and quoted.author_id == self._app_id),
            quoted=quoted,
            attachments=files if files or text or is_mentioned or quoted else (UNKNOWN_KIND,),
            foreign=_FORWARD in markup,
        )

    def _quoted(self, activity: Json, markup: str) -> Earlier | None:
        if entities := _entities(activity, "quotedReply"):
            quote = entities[0]["quotedReply"]
            if quote.get("isReplyDeleted"):
                return None
            id, account = quote["messageId"], quote.get("senderId") or ""
            name, preview = quote.get("senderName") or "", quote.get("preview") or ""
        elif old := _OLD_QUOTE.search(markup):
            author = _first(r"(<strong[^<>]*>[^<]*)", old[2])
            id, account = _first(r'itemid="([^"]*)"', old[1]), _first(r'itemid="([^"]*)"', author)
            name, preview = (
                text_of_html(author),
                text_of_html(old[2].partition('itemprop="preview"')[2].partition(">")[2]),
            )
        else:
            return None
        if account == activity["recipient"]["id"]:
            return Earlier(id, name, preview, author_id=self._app_id)
        # An author who is not known gets no id, so their words are untrusted.
        return Earlier(
            id, name, preview, author_id=self._people.get(account, ""), foreign=account.startswith(BOT_PREFIX)
        )


def _text(activity: Json, markup: str) -> tuple[str, bool]:
    """Gives the words without the bot's mention, and whether there was one."""
    mentions = _entities(activity, "mention")
    own = [each for each in mentions if each["mentioned"]["id"] == activity["recipient"]["id"]]
    text = _QUOTE_MARK.sub("", activity.get("text") or "")
    if _FORWARD in markup or _OLD_QUOTE.search(markup):
        # The text then lacks the forwarded words, or runs the quoted ones into the sender's.
        # The mark before forwarded words keeps them from being taken for a command.
        markup = re.sub(r"<blockquote[^<>]*>", "&gt; ", _OLD_QUOTE.sub("", markup))
        for each in own:
            markup = markup.replace(f">{html.escape(text_of_html(each.get('text') or ''))}<", "><", 1)
        return text_of_html(markup), bool(own)
    for each in mentions:
        if tag := each.get("text"):
            text = text.replace(tag, "" if each in own else f"@{text_of_html(tag)}", 1)
    return text.replace("&nbsp;", " ").replace("\xa0", " ").replace("\r\n", "\n").strip(), bool(own)


def _entities(activity: Json, kind: str) -> list[Json]:
    return [each for each in activity.get("entities") or () if each.get("type") == kind]


def _first(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""

"""The messages of a thread or a group chat. Only Graph has them, and only where the app was allowed to read."""

from collections.abc import Callable

from channels.errors import Misconfigured
from channels.inbound import Attachment, Earlier, Inbound, Route
from channels.teams import fingerprints
from channels.teams.api import Api, segment
from channels.teams.files import PERSONAL_ONLY
from channels.teams.inbound import TEAM_GROUP, seconds, text_of_html
from channels.teams.settings import TeamsSettings
from config.language import sentence
from config.payloads import Json

PAGE_SIZE = 50
CLOCK_ERROR_S = 2.0
"""Microsoft tells its time only to the second, and the answer takes a while to come."""
NOT_ALLOWED = sentence(
    "that needs read_history, and the Graph permission ChannelMessage.Read.Group or ChatMessage.Read.Chat, "
    "which is granted when the app is added here"
)


class ChatHistory:
    def __init__(self, api: Api, settings: Callable[[], TeamsSettings]) -> None:
        self._api = api
        self._settings = settings

    async def earlier(self, message: Inbound, limit: int) -> list[Earlier]:
        route = message.route
        if not route.thread or route.thread == message.id:
            return []
        thread = f"{await self._messages_path(route)}/{segment(route.thread)}"
        root = self._earlier(await self._api.graph(thread, NOT_ALLOWED))
        replies = await self._before(message, f"{thread}/replies", limit - 1)
        return [root, *replies] if root else replies

    async def recent(self, message: Inbound, limit: int) -> list[Earlier]:
        return await self._before(message, await self._messages_path(message.route), limit)

    def can_read(self, route: Route) -> bool:
        """Graph knows a personal chat by another id, and a channel only through its team."""
        lacks_team = not route.server and bool(route.thread or route.chat.endswith("@thread.tacv2"))
        return self._settings().read_history and route.chat.startswith("19:") and not (route.private or lacks_team)

    async def own_alike(self, route: Route, fingerprint: str, at: float) -> list[str]:
        path = await self._messages_path(route) + (f"/{segment(route.thread)}/replies" if route.thread else "")
        page = await self._api.graph(f"{path}?$top={PAGE_SIZE}", NOT_ALLOWED)
        found = [
            message["id"]
            for message in page.get("value", ())
            if ((message.get("from") or {}).get("application") or {}).get("id") == self._settings().app_id
            and not (message.get("lastEditedDateTime") or message.get("deletedDateTime"))
            and seconds(message.get("createdDateTime")) > at - CLOCK_ERROR_S
            and fingerprints.of_message(message) == fingerprint
        ]
        return sorted(found, key=lambda id: id.zfill(20))

    async def _messages_path(self, route: Route) -> str:
        if not self._settings().read_history:
            raise Misconfigured(NOT_ALLOWED)
        if not route.server:
            return f"chats/{segment(route.chat)}/messages"
        group = route.extra.get(TEAM_GROUP)
        group = group or (await self._api.connector("GET", route, f"teams/{segment(route.server)}"))["aadGroupId"]
        return f"teams/{segment(group)}/channels/{segment(route.chat)}/messages"

    async def _before(self, message: Inbound, path: str, limit: int) -> list[Earlier]:
        page = await self._api.graph(f"{path}?$top={PAGE_SIZE}", NOT_ALLOWED)
        own = self._settings().app_id
        # A message's id is the time at which it was first sent, also after an edit.
        found = [
            each
            for each in map(self._earlier, page.get("value", ()))
            if each and each.author_id != own and each.id.zfill(20) < message.id.zfill(20)
        ]
        return sorted(found, key=lambda each: each.sent_at)[-limit:] if limit > 0 else []

    def _earlier(self, message: Json) -> Earlier | None:
        sender, body = message.get("from") or {}, message.get("body") or {}
        author = sender.get("user") or sender.get("application")
        if not author or message.get("deletedDateTime"):
            return None
        content = body.get("content") or ""
        files = [each for each in message.get("attachments") or () if each.get("contentType") == "reference"]
        return Earlier(
            message["id"],
            author.get("displayName") or "",
            text_of_html(content) if body.get("contentType") == "html" else content,
            tuple(Attachment(file.get("name") or "file", "", unreadable=PERSONAL_ONLY) for file in files),
            author_id=author["id"],
            sent_at=seconds(message.get("createdDateTime")),
            foreign=not sender.get("user") or "schema.skype.com/Forward" in content,
        )

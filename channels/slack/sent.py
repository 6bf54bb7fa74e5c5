"""Finds the bot's own message when the answer to the call that made it was lost."""

from channels.errors import Refused
from channels.inbound import Route
from channels.slack.api import MAX_PAGES, PAGE_SIZE, WebApi
from config.payloads import Json

EVENT_TYPE = "draftwire_message"
CLOCK_ERROR_S = 60
"""How far from the time of a call its message's `ts` may be."""


def metadata(nonce: str) -> Json:
    """Marks a post, unseen by its readers."""
    return {"event_type": EVENT_TYPE, "event_payload": {"nonce": nonce}}


def history_method(route: Route) -> str:
    return "conversations.replies" if route.thread else "conversations.history"


class Sent:
    def __init__(self, api: WebApi, user: str) -> None:
        self._api = api
        self._user = user

    async def posts(self, route: Route, nonce: str, at: float) -> list[str]:
        messages = await self._since(route, at)
        found = [one["ts"] for one in messages if one.get("user") == self._user and _nonce_of(one) == nonce]
        if not found and len(messages) >= MAX_PAGES * PAGE_SIZE:
            raise Refused("too much has been written since")
        return found

    async def streams(self, route: Route, at: float) -> list[str]:
        """`chat.startStream` takes no metadata, so any of the bot's unmarked texts of that time may be the one."""
        messages = await self._since(route, at, latest=f"{at + CLOCK_ERROR_S:.6f}")
        own = [one for one in messages if one.get("user") == self._user and one["ts"] != route.thread]
        unmarked = [one["ts"] for one in own if not one.get("metadata") and not one.get("files")]
        return sorted(unmarked, key=lambda ts: abs(float(ts) - at))

    async def _since(self, route: Route, at: float, latest: str | None = None) -> list[Json]:
        return await self._api.messages(
            history_method(route),
            channel=route.chat,
            ts=route.thread or None,
            oldest=f"{at - CLOCK_ERROR_S:.6f}",
            latest=latest,
            include_all_metadata="true",
        )


def _nonce_of(message: Json) -> object:
    return message.get("metadata", {}).get("event_payload", {}).get("nonce")

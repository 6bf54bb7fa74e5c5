"""What is known of one session in an agent's process: what it offers, what it has cost, and its unread updates."""

import asyncio
import math
import time
from collections import deque
from typing import NamedTuple

from acp import schema

from config.payloads import Json
from gateway.backends.outside.call import Choice
from gateway.tasks import wait_at_most

MAX_UNREAD_BYTES = 64_000_000
STORING_WAIT_S = 10.0
ITEM_BYTES = 2000
"""What an update takes in memory, however short it is."""


class PermissionRequest(NamedTuple):
    tool_call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    choice: asyncio.Future[str | None]
    """The id of an option, or None for "cancelled"."""


class Stored(asyncio.Event):
    """Stands among the updates, and is set when those before it are no longer in memory."""


class PromptQueue:
    """A running prompt's updates and requests, in order. They pile up while its turn stores something or hands over."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self.has_overflowed = False
        self.is_followed = False
        """A turn is reading it, and is not just about to take it over."""
        self._items: deque[tuple[object, int]] = deque()
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._items)

    def put(self, item: object, size: int = 0) -> bool:
        """Gives whether there was room."""
        self.has_overflowed |= self._bytes + size + ITEM_BYTES > MAX_UNREAD_BYTES
        self.changed.set()
        if not self.has_overflowed:
            self._items.append((item, size + ITEM_BYTES))
            self._bytes += size + ITEM_BYTES
        return not self.has_overflowed

    async def until_stored(self) -> None:
        """Waits until the turn that follows it, if any, has read all that is here and has stored its files."""
        if self.is_followed and self.put(stored := Stored()):
            await wait_at_most(stored, STORING_WAIT_S)

    def take(self) -> object:
        item, size = self._items.popleft()
        self._bytes -= size
        return item


class Session:
    def __init__(self, session_id: str) -> None:
        self.id = session_id
        self.conversation = ""
        self.is_open = False
        self.used_at = time.monotonic()
        self.users = 0
        """How many turns and commands are working with it."""
        self.changing = asyncio.Lock()
        """Held while it is opened, closed or given another mode or model."""
        self.inbox: PromptQueue | None = None
        """For as long as a prompt is running."""
        self.choices = {"mode": Choice(), "model": Choice()}
        self.commands: set[str] = set()
        self.has_listed_commands = asyncio.Event()
        self.cost_usd: float | None = None
        """Of all its prompts together."""
        self._option_ids: dict[str, str] = {}

    @property
    def is_idle(self) -> bool:
        return not self.users and self.inbox is None

    def read_offers(self, result: Json) -> None:
        """From the answer that opens it. Agents give their modes and models in two ways, and the newer one counts."""
        for kind, name in (("mode", "Mode"), ("model", "Model")):
            if state := result.get(f"{kind}s"):
                offered = {each["id" if kind == "mode" else "modelId"]: each for each in state[f"available{name}s"]}
                names = {value: str(each.get("name") or value) for value, each in offered.items()}
                self.choices[kind] = Choice(state[f"current{name}Id"], names)
        self._read_options(result.get("configOptions") or [])

    def request_to_choose(self, kind: str, value: str) -> tuple[str, Json]:
        if option := self._option_ids.get(kind):
            return "session/set_config_option", {"sessionId": self.id, "configId": option, "value": value}
        return f"session/set_{kind}", {"sessionId": self.id, f"{kind}Id": value}

    def note_choice(self, kind: str, value: str) -> None:
        self.choices[kind] = self.choices[kind]._replace(current=value)

    def read(self, update: object, size: int) -> None:
        """Updates about the session as a whole also come between prompts."""
        match update:
            case schema.AvailableCommandsUpdate():
                self.commands = {command.name.partition(" ")[0] for command in update.available_commands}
                self.has_listed_commands.set()
            case schema.CurrentModeUpdate():
                self.note_choice("mode", update.current_mode_id)
            case schema.ConfigOptionUpdate():
                self._read_options([option.model_dump(by_alias=True) for option in update.config_options])
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)) if 0 <= amount < math.inf:
                self.cost_usd = amount
        if self.inbox is not None:
            self.inbox.put(update, size)

    def _read_options(self, options: list[Json]) -> None:
        for kind in self.choices:
            fitting = (each for each in options if each.get("category") == kind and each.get("type") == "select")
            if option := next(fitting, None):
                values = [value for entry in option["options"] for value in entry.get("options", [entry])]
                names = {each["value"]: str(each.get("name") or each["value"]) for each in values}
                self.choices[kind] = Choice(option["currentValue"], names)
                self._option_ids[kind] = option["id"]

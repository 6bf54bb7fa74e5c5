"""Tells the gate what the model of one turn has read, from the marks that are stored with turns and summaries."""

from collections.abc import Callable, Iterator

from config.schema.tools import BUILT_IN_TOOLS, ToolSettings, tool_name
from gateway.store.records import History, TurnRecord
from gateway.tools.untrusted import addresses_in, fingerprint
from providers.messages import AssistantMessage, ToolResultMessage

_OWN_WORDS = frozenset(BUILT_IN_TOOLS) - {"fetch_url"}
"""The results of these tools repeat what the model once wrote, as a list of schedules does."""


class TurnExposure:
    def __init__(
        self,
        history: History,
        record: TurnRecord,
        is_denied: Callable[[str], bool] = lambda person: False,
        tools: ToolSettings | None = None,
    ) -> None:
        self._tools = tools or ToolSettings()
        self._is_denied = is_denied
        self._history = history
        self._record = record

    @property
    def untrusted(self) -> bool:
        turns = (*self._history.turns, self._record)
        if self._history.summary.untrusted or any(turn.untrusted for turn in turns):
            return True
        # Whoever has been denied since may no longer give orders, not even from the history.
        sources = (*self._history.summary.sources, *(source for turn in turns for source in turn.sources))
        return any(map(self._is_denied, {source.author for source in sources} - {""}))

    def has_results(self, *, of_functions: bool) -> bool:
        names = set(self._history.summary.tools).union(*(turn.tools for turn in (*self._history.turns, self._record)))
        functions = names.intersection(self._tools.python)
        servers = tuple(tool_name(f"{server}_") for server in self._tools.mcp)
        return (of_functions and bool(functions)) or any(name.startswith(servers) for name in names - functions)

    def mark_untrusted(self) -> None:
        """The mark is stored in the same transaction as the tool's result."""
        self._record.untrusted = True

    def was_given(self, address: str) -> bool:
        wanted = fingerprint(address)
        summary, turns = self._history.summary, (*self._history.turns, self._record)
        if wanted in summary.addresses or any(wanted in turn.addresses for turn in turns):
            return True
        # A result may only echo the model, so it counts where it had the address first.
        if wanted in addresses_in(summary.text):
            return False
        for message, _ in (item for turn in turns for item in turn.ordered_items):
            if isinstance(message, AssistantMessage):
                written = [message.text, *_strings([call.arguments for call in message.tool_calls])]
                if wanted in addresses_in("\n".join(written)):
                    return False
            elif _is_news(message) and wanted in addresses_in(message.text):
                return True
        return False


def _is_news(message: object) -> bool:
    return isinstance(message, ToolResultMessage) and not message.is_error and message.tool_name not in _OWN_WORDS


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([*value, *value.values()])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)

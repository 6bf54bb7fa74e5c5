"""An agent's tool call, as an approver reads it and as the transcript keeps it. No I/O."""

import difflib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from acp import schema

from config.payloads import Json
from config.redaction import redact
from gateway.turn.approvals.wording import Diff
from providers.messages import TextContent, ToolCall, ToolResultMessage

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
MAX_RECORDED_CHARS = 1000
"""Of each argument, and of the result. The agent keeps the whole of them."""
MAX_COMPARED_LINES = 5000
"""Comparing takes quadratic time at worst, so a longer stretch is shown as replaced whole."""
CONTEXT_LINES = 2
UNFINISHED = "The agent reported no result."


@dataclass(frozen=True, slots=True)
class KnownCall:
    """All that the updates have said about one call."""

    id: str
    name: str
    """The one that it was first given, because its later titles describe its arguments."""
    title: str = ""
    kind: str = ""
    status: str = ""
    raw_input: Any = None
    raw_output: Any = None
    changes: tuple[schema.FileEditToolCallContent, ...] = ()
    text: str = ""
    paths: tuple[str, ...] = ()

    @classmethod
    def first_seen_in(cls, update: ToolUpdate) -> Self:
        return cls(update.tool_call_id, update.name or update.title or update.kind or "a tool")

    def updated(self, update: ToolUpdate) -> Self:
        parts = update.content or ()
        blocks = [part.content for part in parts if isinstance(part, schema.ContentToolCallContent)]
        return replace(
            self,
            title=update.title or self.title,
            kind=update.kind or self.kind,
            status=update.status or self.status,
            raw_input=update.raw_input or self.raw_input,
            raw_output=update.raw_output or self.raw_output,
            changes=tuple(part for part in parts if isinstance(part, schema.FileEditToolCallContent)) or self.changes,
            text="\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock)) or self.text,
            paths=tuple(location.path for location in update.locations or ()) or self.paths,
        )

    def for_approval(self, cwd: Path | None) -> ToolCall:
        """Each changed file is one argument. Comparing large files is slow, so this belongs in a thread."""
        diffs: dict[str, list[str]] = {}
        for change in self.changes:
            diffs.setdefault(_within(cwd, change.path), []).extend(_diff(change))
        arguments = {key: value for key, value in self._input.items() if not self._is_in_a_change(value)}
        if self.text and not self.raw_input:
            arguments["details"] = self.text
        if others := [
            path for path in self.paths if _within(cwd, path) not in diffs and path not in arguments.values()
        ]:
            arguments["locations"] = "\n".join(others)
        is_title_news = self.title and self.title != self.name and self.title not in arguments.values()
        if is_title_news and not (diffs and self.kind == "edit"):
            arguments = {"title": self.title} | arguments
        return ToolCall(self.id, self.name, arguments | {path: Diff("\n".join(each)) for path, each in diffs.items()})

    def for_record(self) -> tuple[ToolCall, ToolResultMessage]:
        paths = list(dict.fromkeys([*self.paths, *(change.path for change in self.changes)]))
        described: Json = {"title": self.title, "locations": paths}
        arguments = self._input or {key: value for key, value in described.items() if value}
        call = ToolCall(self.id, self.name, {key: _recorded(value) for key, value in arguments.items()})
        has_ended = self.status in ("completed", "failed")
        result = _recorded(_as_text(self.raw_output or self.text)) if has_ended else UNFINISHED
        return call, ToolResultMessage(self.id, self.name, [TextContent(result)], self.status != "completed")

    @property
    def _input(self) -> Json:
        if isinstance(self.raw_input, dict):
            return self.raw_input
        return {"input": self.raw_input} if self.raw_input else {}

    def _is_in_a_change(self, value: object) -> bool:
        """Whether a diff shows this argument already. A command is shown whatever it is said to change."""
        shown = [text for change in self.changes for text in (change.path, change.old_text or "", change.new_text)]
        return self.kind == "edit" and value in shown


def _within(cwd: Path | None, path: str) -> str:
    """The `./` keeps a file from taking the place of an argument of the same name. Any other path stays as it is."""
    is_inside = path.startswith(f"{cwd}/") and ".." not in path.split("/")
    return f".{path.removeprefix(str(cwd))}" if is_inside else path


def _diff(change: schema.FileEditToolCallContent) -> list[str]:
    old, new = change.old_text or "", change.new_text
    # A secret of several lines would not be recognised once they have their signs.
    if redact(old) != redact(new):
        old, new = redact(old), redact(new)
    before, after = _lines(old), _lines(new)
    if old.endswith("\n") != new.endswith("\n") and before == after:
        before, after = old.split("\n"), new.split("\n")
    before, after = _without_common_ends(before, after)
    if max(len(before), len(after)) > MAX_COMPARED_LINES:
        lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        # Some agents send only an excerpt, so line numbers would mislead.
        found = list(difflib.unified_diff(before, after, n=CONTEXT_LINES, lineterm=""))[3:]
        lines = ["@@" if line.startswith("@@") else line for line in found]
    is_deleted = (change.field_meta or {}).get("kind") == "delete"
    return ["@@ deleted" if is_deleted else "@@", *lines]


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _without_common_ends(before: list[str], after: list[str]) -> tuple[list[str], list[str]]:
    for _ in range(2):
        pairs = enumerate(zip(before, after, strict=False))
        common = next((index for index, (old, new) in pairs if old != new), min(len(before), len(after)))
        start = max(0, common - CONTEXT_LINES)
        before, after = before[start:][::-1], after[start:][::-1]
    return before, after


def _recorded(value: Any) -> Any:
    text = _as_text(value)
    kept = redact(text[: 4 * MAX_RECORDED_CHARS])
    if len(kept) > MAX_RECORDED_CHARS:
        return f"{kept[:MAX_RECORDED_CHARS]}…"
    return value if kept == text else kept


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

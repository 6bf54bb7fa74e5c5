"""What the bot writes, as Slack's blocks and stream chunks."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace

from channels.abilities import ToolStatus
from channels.base import Content
from config.payloads import Json

PREVIEW_CHARS = 300
TASK_FIELD_CHARS = 256
TASK_STATES = {"running": "in_progress", "done": "complete", "failed": "error"}


def new_message(content: Content) -> Json:
    if content.text is not None and not content.buttons:
        return {"markdown_text": content.text}
    return whole_message(content)


def whole_message(content: Content) -> Json:
    """Names every block, as an edit may keep those that it is silent about. `text` is for notifications."""
    blocks: list[Json]
    if content.text is None:
        # Rich text is literal and pings nobody. It is also the only block that may replace a stream or Markdown.
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": content.plain}]}
        blocks = [{"type": "rich_text", "elements": [section]}]
    else:
        blocks = [{"type": "markdown", "text": content.text}]
    if content.buttons:
        buttons = [
            {"type": "button", "action_id": f"button{n}", "text": _literal(button.label), "value": button.command}
            for n, button in enumerate(content.buttons)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    return {"blocks": blocks, "text": _escaped(content.plain[:PREVIEW_CHARS]), "parse": "none"}


def command_response(content: Content) -> Json:
    """A message that only the sender of a slash command sees."""
    return whole_message(replace(content, text=None)) | {"response_type": "ephemeral"}


def chunks(text: str, tools: Sequence[ToolStatus]) -> list[Json]:
    tasks = [
        {
            "type": "task_update",
            "id": tool.id[:TASK_FIELD_CHARS],
            "title": re.sub("[<>&]", "", tool.name)[:TASK_FIELD_CHARS] or "tool",
            "status": TASK_STATES[tool.state],
        }
        for tool in tools
    ]
    return [{"type": "markdown_text", "text": text}, *tasks] if text else tasks


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _literal(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}

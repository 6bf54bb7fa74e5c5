"""A script that stands in for a model, so that a first run has something to show."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

from providers.base import Provider
from providers.builder import MessageBuilder
from providers.messages import Message, ToolCall, ToolResultMessage, ToolSpec
from providers.stream import MessageStream, Source

WORD_DELAY_S = 0.03
CLOCK = "current_time"

OPENING = """\
**This is a scripted tour, not a model.** No model is configured, so every message gets this reply. \
It is delivered just as a model's would be.

- Text appears *as it is written*, and **formatting is whole** in every frame.
- Stop it, reload the page or kill the process: the reply is never doubled.

| Mode | What a chat shows |
|---|---|
| `partial` | One message, edited as it grows |
| `multi_message` | Each paragraph when it is finished |
| `off` | The finished reply |

"""
CALLING = f"Tools are real, even here. I am calling `{CLOCK}`."
CLOSING = """\
### Connect a real model

Set a key and start again:

```sh
export OPENAI_API_KEY=your-key
{draftwire} run
```

`ANTHROPIC_API_KEY`, `GEMINI_API_KEY` and `OLLAMA_HOST` work the same way, \
and `DRAFTWIRE_MODEL` picks the model. With a YAML file, name the model under `providers`: \
`{draftwire} init` writes one to start from.
"""


class Tour(Provider):
    supports_streaming = True
    supports_streaming_tool_events = True

    async def stream(
        self,
        messages: Sequence[Message],
        *,
        system_prompt: str = "",
        tools: Sequence[ToolSpec] = (),
        model: str | None = None,
    ) -> MessageStream:
        text, calls_clock = _next_part(messages, tools)

        async def source(builder: MessageBuilder) -> Source:
            for word in re.findall(r"\S+\s*", text):
                builder.text(word)
                yield None
                await asyncio.sleep(WORD_DELAY_S)
            if calls_clock:
                builder.add(ToolCall("", CLOCK, {}))
            builder.report_usage(0, 0)

        return MessageStream(source, origin="tour")


def _next_part(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[str, bool]:
    """What to say, and whether to call the clock after it."""
    closing = CLOSING.format(draftwire=_command())
    if messages and isinstance(result := messages[-1], ToolResultMessage):
        outcome = "The call did not go through" if result.is_error else "It answered"
        return f"{outcome}: {result.text}\n\n{closing}", False
    if any(tool.name == CLOCK for tool in tools):
        return OPENING + CALLING, True
    return OPENING + closing, False


def _command() -> str:
    """What starts this program in the shell that it was started from."""
    if "UV_RUN_RECURSION_DEPTH" in os.environ:
        # `uv run` puts the program on its child's path, and not on the shell's.
        return "uv run draftwire"
    return "draftwire" if shutil.which("draftwire") else shlex.quote(sys.argv[0])

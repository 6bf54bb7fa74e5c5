"""What the agent needs from a model."""

from collections.abc import Sequence
from typing import Self

from providers.builder import MessageBuilder
from providers.messages import AssistantMessage, Message, ToolSpec
from providers.stream import MessageStream, Source


class Provider:
    """Override `stream`, `chat` or both: each has a default that uses the other. Failures are messages."""

    name: str = ""
    """Its key under `providers`, if it comes from a configuration."""
    supports_streaming: bool = False
    supports_streaming_tool_events: bool = False
    max_retries: int = 2
    cooldown_until: float = 0.0
    """Until this `time.monotonic()`, failover prefers the other providers."""

    async def stream(
        self,
        messages: Sequence[Message],
        *,
        system_prompt: str = "",
        tools: Sequence[ToolSpec] = (),
        model: str | None = None,
    ) -> MessageStream:
        async def source(builder: MessageBuilder) -> Source:
            message = await self.chat(messages, system_prompt=system_prompt, tools=tools, model=model)
            for block in message.content:
                builder.add(block)
            if message.usage:
                builder.report_usage(message.usage.input_tokens, message.usage.output_tokens)
            yield message

        return MessageStream(source)

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        system_prompt: str = "",
        tools: Sequence[ToolSpec] = (),
        model: str | None = None,
    ) -> AssistantMessage:
        if type(self).stream is Provider.stream:
            raise NotImplementedError(f"{type(self).__name__} must define stream or chat")
        stream = await self.stream(messages, system_prompt=system_prompt, tools=tools, model=model)
        return await stream.result()

    async def close(self) -> None:
        """Releases connections."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

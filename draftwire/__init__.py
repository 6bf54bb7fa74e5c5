"""Draftwire's Python API. Only this package is kept stable. Plug-ins use its modules `channels` and `testing`."""

from channels.files import File
from gateway.agent.agent import Agent
from gateway.agent.events import AgentEvent
from gateway.tools.context import ToolContext
from gateway.tools.errors import ToolError
from gateway.tools.gate import Approval, Gate
from gateway.tools.tool import Tool
from providers.base import Provider
from providers.errors import ProviderError
from providers.events import StreamEvent
from providers.factory import create_provider
from providers.messages import (
    AssistantMessage,
    ImageContent,
    Message,
    ServerToolCall,
    ServerToolResult,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from providers.stream import MessageStream

__all__ = [
    "Agent",
    "AgentEvent",
    "Approval",
    "AssistantMessage",
    "File",
    "Gate",
    "ImageContent",
    "Message",
    "MessageStream",
    "Provider",
    "ProviderError",
    "ServerToolCall",
    "ServerToolResult",
    "StreamEvent",
    "TextContent",
    "ThinkingContent",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResultMessage",
    "ToolSpec",
    "Usage",
    "UserMessage",
    "create_provider",
]

"""The `tools` section: where tools come from, and how they are named."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, IPvAnyNetwork, SecretStr, model_validator

from config.schema.fields import FunctionName, Listed, Names, Section, Url

BUILT_IN_TOOLS = (
    "current_time",
    "fetch_url",
    "send_file",
    "memory_save",
    "memory_forget",
    "schedule_create",
    "schedule_list",
    "schedule_cancel",
)
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""The names that every provider accepts."""
TOOL_NAME_RULE = "use up to 64 ASCII letters, digits, _ and -, starting with a letter"


def tool_name(name: str) -> str:
    """Spells a name as every provider accepts it."""
    return re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)


def may_match(pattern: str, prefix: str) -> bool:
    """An MCP server's tools are known only once it runs. Until then their prefix tells whether a pattern fits."""
    fixed = re.split(r"[*?\[]", pattern)[0]
    return fixed.startswith(prefix) or (fixed != pattern and prefix.startswith(fixed))


def _split_at_spaces(scopes: tuple[str, ...]) -> tuple[str, ...]:
    """OAuth itself writes a list of scopes with spaces between them, so that is how people copy one."""
    return tuple(" ".join(scopes).split())


class OAuthSettings(Section):
    per_user: bool = False
    """Each person signs in from their chat, and calls use the asker's own account."""
    scopes: Annotated[Names, AfterValidator(_split_at_spaces)] = ()
    """The scopes to ask for. By default, those that the server suggests."""
    issuer: Url | None = None
    """The authorization server. It is required with `client_id`, and otherwise discovered."""
    client_id: str | None = None
    """The id of an app that you registered yourself, for a server that does not register clients."""
    client_secret: SecretStr | None = None
    """That app's secret, if it has one."""
    callback_port: int = Field(33418, ge=1, le=65535)
    """The port on 127.0.0.1 that the browser is sent to after `draftwire mcp login`."""

    @model_validator(mode="after")
    def _client_is_complete(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("`client_id` needs `issuer`, the address of the server that the app is registered with")
        if self.client_secret and not self.client_id:
            raise ValueError("`client_secret` needs `client_id`")
        return self


class McpServerSettings(Section):
    command: str | None = None
    """The program to start, for a server on stdio."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """Its environment. It gets none of the gateway's secrets."""
    cwd: Path | None = None
    """Its working directory."""
    url: Url | None = None
    """The address of a server on streamable HTTP, or on the older HTTP with SSE."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Headers sent to that address."""
    oauth: OAuthSettings = Field(default_factory=OAuthSettings)
    """Who signs in, and how. Most servers need none of it for `draftwire mcp login`."""
    send_context: bool = False
    """Tells the server who is asking and in which chat, in the `_meta` of each call."""
    send_files: bool = True
    """Posts the images and audio that its tools return in the chat, and the resources that are marked for the user."""

    @property
    def can_sign_in(self) -> bool:
        """A server that is given a key of its own does not use OAuth, whose token would replace that key."""
        has_header = any(name.lower() == "authorization" for name in self.headers)
        return bool(self.url) and not has_header and "@" not in urlsplit(self.url or "").netloc


class FetchUrlSettings(Section):
    allow_networks: Annotated[tuple[IPvAnyNetwork, ...], Listed] = ()
    """Non-public networks that `fetch_url` may reach, such as `10.0.0.0/8`."""


class ToolSettings(Section):
    mcp: dict[str, McpServerSettings] = Field(default_factory=dict)
    """MCP servers by name."""
    python: dict[str, FunctionName] = Field(default_factory=dict)
    """Typed functions by tool name, each as `module:function` or `file.py:function`."""
    fetch_url: FetchUrlSettings = Field(default_factory=FetchUrlSettings)
    """Settings of the built-in `fetch_url`."""
    timeout_s: float = Field(120, gt=0)
    """The longest that one call may run."""
    max_parallel_calls: int = Field(8, ge=1)
    """The most calls of one reply that run at the same time. The others wait."""
    max_output_chars: int = Field(30_000, ge=100)
    """A longer result is cut."""
    approval_timeout_s: float = Field(300, gt=0)
    """How long a request for approval waits before it is denied, and a reply for a person to sign in."""

    @property
    def per_user_servers(self) -> dict[str, McpServerSettings]:
        return {name: server for name, server in self.mcp.items() if server.oauth.per_user}

    def is_personal(self, tool: str) -> bool:
        """Whether a tool of this name may be one that runs on its asker's own account."""
        is_remote = tool not in self.python and tool not in ("current_time", "fetch_url")
        return is_remote and any(tool.startswith(tool_name(f"{name}_")) for name in self.per_user_servers)

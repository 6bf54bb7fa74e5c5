"""The `agents` and `tools` sections: what answers, and what it may run."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, IPvAnyNetwork, SecretStr, model_validator

from config.schema.fields import AnyCase, Listed, Names, Section, Url

Policy = Annotated[Literal["allow", "ask", "deny"], AnyCase]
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


def _function(target: str) -> str:
    module, _, function = target.rpartition(":")
    if not module or not function.isidentifier():
        raise ValueError("expected module:function or file.py:function")
    return target


def _split_at_spaces(scopes: tuple[str, ...]) -> tuple[str, ...]:
    """OAuth itself writes a list of scopes with spaces between them, so that is how people copy one."""
    return tuple(" ".join(scopes).split())


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"expected a regular expression: {error.msg}") from None
    return pattern


class AgentSettings(Section):
    type: Annotated[Literal["model", "acp", "ag_ui", "a2a"], AnyCase] = "model"
    """`model` is a provider with the gateway's tools. The others are protocols in which an outside agent is reached."""
    provider: str = ""
    """The provider that answers. `model` requires it."""
    fallback: Names = ()
    """Providers tried in order when it fails."""
    models: Names = ()
    """Further providers that `/model` may switch to."""
    system_prompt: str = "You are a helpful assistant."
    """The instructions that the model gets first."""
    system_prompt_file: Path | None = None
    """A file that holds the system prompt."""
    tools: Names = ()
    """The tools that the agent has. Wildcards work; an MCP tool is named `<server>_<tool>`."""
    tool_policy: dict[str, Policy] = Field(default_factory=dict)
    """`allow`, `ask` or `deny` by tool name or wildcard. MCP tools ask by default; the others are allowed."""
    max_tool_rounds: int = Field(10, ge=1)
    """The most rounds of tool calls in one reply."""
    keep_text_before_tools: bool = True
    """`false` keeps only the last answer in the chat."""
    history_tokens: int = Field(32_000, ge=200)
    """Past this estimated size, older turns are summarised. With `ag_ui` they are left out."""
    command: str = ""
    """With `acp`: the program to start."""
    args: tuple[str, ...] = ()
    """With `acp`: its arguments."""
    env: dict[str, SecretStr] = Field(default_factory=dict)
    """With `acp`: its environment. It gets none of the gateway's secrets."""
    cwd: Path | None = None
    """With `acp`, which requires it: the folder that the agent works in."""
    allow_everyone: bool = False
    """With `acp`: confirms that a channel which answers everyone may use this agent, and so run programs here."""
    url: Url | None = None
    """With `ag_ui`: the endpoint. With `a2a`: the address under which the agent's card is served."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """With `ag_ui` and `a2a`: headers sent to that address."""
    approval_pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """With `a2a`: a question that matches this regular expression is a request for approval. The default is English."""
    images: bool = True
    """`false` sends an outside agent no images."""
    idle_timeout_s: float = Field(600, gt=0)
    """The longest that an outside agent may be silent while it answers."""

    @property
    def is_outside(self) -> bool:
        return self.type != "model"


_OF_EVERY_TYPE = ("type", "keep_text_before_tools")
_OF_OUTSIDE_AGENTS = (*_OF_EVERY_TYPE, "images", "idle_timeout_s")
OUTSIDE_AGENT_KEYS = {
    "acp": (*_OF_OUTSIDE_AGENTS, "command", "args", "env", "cwd", "allow_everyone"),
    "ag_ui": (*_OF_OUTSIDE_AGENTS, "url", "headers", "history_tokens"),
    "a2a": (*_OF_OUTSIDE_AGENTS, "url", "headers", "approval_pattern"),
}
_NOT_OF_A_MODEL = {key for keys in OUTSIDE_AGENT_KEYS.values() for key in keys} - {*_OF_EVERY_TYPE, "history_tokens"}
AGENT_KEYS = {
    "model": tuple(key for key in AgentSettings.model_fields if key not in _NOT_OF_A_MODEL)
} | OUTSIDE_AGENT_KEYS
"""The keys that each type of agent takes."""
REQUIRED_AGENT_KEYS = {"model": ("provider",), "acp": ("command", "cwd"), "ag_ui": ("url",), "a2a": ("url",)}


class OAuthSettings(Section):
    scopes: Annotated[Names, AfterValidator(_split_at_spaces)] = ()
    """The scopes to ask for. By default, those that the server suggests."""
    issuer: Url | None = None
    """The authorization server. It is required with `client_id`, and otherwise discovered."""
    client_id: str | None = None
    """The id of an app that you registered yourself, for a server that does not register clients."""
    client_secret: SecretStr | None = None
    """That app's secret, if it has one."""
    callback_port: int = Field(33418, ge=1, le=65535)
    """The port on 127.0.0.1 that the browser is sent to after the sign-in."""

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
    """Details for `draftwire mcp login`. Most servers need none."""
    send_context: bool = False
    """Tells the server who is asking and in which chat, in the `_meta` of each call."""
    send_files: bool = True
    """Posts the images, audio and resources that its tools return in the chat."""


class FetchUrlSettings(Section):
    allow_networks: Annotated[tuple[IPvAnyNetwork, ...], Listed] = ()
    """Non-public networks that `fetch_url` may reach, such as `10.0.0.0/8`."""


class ToolSettings(Section):
    mcp: dict[str, McpServerSettings] = Field(default_factory=dict)
    """MCP servers by name."""
    python: dict[str, Annotated[str, AfterValidator(_function)]] = Field(default_factory=dict)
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
    """How long a request for approval waits before it is denied."""

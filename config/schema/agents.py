"""The `agents` section: what answers, and what it may run."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, model_validator

from config.schema.fields import AnyCase, Ids, Names, Section, Url

Policy = Annotated[Literal["allow", "ask", "deny"], AnyCase]


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"expected a regular expression: {error.msg}") from None
    return pattern


class ToolRule(Section):
    policy: Policy | None = None
    """`allow`, `ask` or `deny`. The word alone may stand for the whole rule. With `approvers` the default is `ask`."""
    allow_from: Ids = ("*",)
    """Who may use the tool. Nobody else's model is offered it, or sees its results."""
    approvers: Ids = ()
    """Who may approve its calls, in place of the channel's `approvers`. `asker` is the person who asked."""

    @model_validator(mode="before")
    @classmethod
    def _from_policy(cls, data: object) -> object:
        return {"policy": data} if isinstance(data, str) else data


class AgentSettings(Section):
    type: Annotated[Literal["model", "acp", "ag_ui", "a2a"], AnyCase] = "model"
    """`model` is a provider with the gateway's tools. The others are protocols in which an outside agent is reached."""
    allow_from: Ids = ("*",)
    """Who may use this agent, of those whom a channel answers."""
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
    knowledge: Names = ()
    """The folders under `knowledge` that it can search and read."""
    skills: Path | None = None
    """A folder of skills in the Agent Skills format, which it reads when it needs them."""
    tool_policy: dict[str, ToolRule] = Field(default_factory=dict)
    """`allow`, `ask`, `deny` or a rule, by tool name or wildcard. MCP tools ask by default; the others are allowed."""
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
    mode: str = ""
    """With `acp`: the id of the mode in which a session starts. The default is the agent's mode that asks."""
    idle_session_s: float = Field(900, gt=0)
    """With `acp`: a session that is unused for this long is closed. Its next question restores it."""
    allow_everyone: bool = False
    """With `acp`: confirms that whoever a wildcard, chat or group rule admits may run programs here."""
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
    def policies(self) -> dict[str, Policy]:
        """By name or wildcard, for the rules that give or imply one."""
        return {name: rule.policy or "ask" for name, rule in self.tool_policy.items() if rule.policy or rule.approvers}

    @property
    def denied_tools(self) -> tuple[str, ...]:
        """The names and wildcards that are denied to everybody, or to some people."""
        rules = self.tool_policy.items()
        return tuple(name for name, rule in rules if rule.policy == "deny" or "*" not in rule.allow_from)

    @property
    def is_outside(self) -> bool:
        return self.type != "model"


_OF_EVERY_TYPE = ("type", "allow_from", "keep_text_before_tools")
_OF_OUTSIDE_AGENTS = (*_OF_EVERY_TYPE, "images", "idle_timeout_s")
OUTSIDE_AGENT_KEYS = {
    "acp": (*_OF_OUTSIDE_AGENTS, "command", "args", "env", "cwd", "mode", "idle_session_s", "allow_everyone"),
    "ag_ui": (*_OF_OUTSIDE_AGENTS, "url", "headers", "history_tokens"),
    "a2a": (*_OF_OUTSIDE_AGENTS, "url", "headers", "approval_pattern"),
}
_NOT_OF_A_MODEL = {key for keys in OUTSIDE_AGENT_KEYS.values() for key in keys} - {*_OF_EVERY_TYPE, "history_tokens"}
AGENT_KEYS = {
    "model": tuple(key for key in AgentSettings.model_fields if key not in _NOT_OF_A_MODEL)
} | OUTSIDE_AGENT_KEYS
"""The keys that each type of agent takes."""
REQUIRED_AGENT_KEYS = {"model": ("provider",), "acp": ("command", "cwd"), "ag_ui": ("url",), "a2a": ("url",)}

"""A tool as the agent and the gate see it, whatever its source."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from config.payloads import Json
from config.schema.agents import Policy
from config.schema.tools import TOOL_NAME, TOOL_NAME_RULE
from gateway.tools.output import OnUpdate, ToolOutput
from gateway.tools.schemas import portable
from gateway.tools.typed_function import TypedFunction
from providers.messages import ToolSpec


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Json
    """A JSON Schema of the arguments."""
    run: Callable[[Json, OnUpdate], Awaitable[ToolOutput]]
    policy: Policy = "allow"
    """Applies where the gate's policy does not name the tool."""
    instructions: str = ""
    """Added to the system prompt, once, however many of the agent's tools have the same text."""
    effect: Literal["acts", "fetches", "none"] = "acts"
    """What the gate guards against once the model has read untrusted text. One that fetches opens its `url`."""
    personal: bool = False
    """It runs on the asker's own account."""
    spec: ToolSpec = field(init=False, repr=False, compare=False)
    """What the model is told. Its schema may be looser than `parameters`, which the gate checks."""

    def __post_init__(self) -> None:
        if not TOOL_NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name a tool: {TOOL_NAME_RULE}")
        object.__setattr__(self, "spec", ToolSpec(self.name, self.description, portable(self.parameters)))

    @classmethod
    def from_function(cls, function: Callable[..., Any], *, name: str | None = None) -> "Tool":
        """The docstring describes the tool, and the annotations are its schema."""
        typed = TypedFunction(function)
        return cls(name or typed.name, typed.description, typed.schema, typed.run)

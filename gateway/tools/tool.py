"""What a tool is, and how a typed function becomes one."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from config.schema.agents import TOOL_NAME, TOOL_NAME_RULE, Policy
from gateway.tasks import in_thread
from providers.messages import Json, ToolSpec

OnUpdate = Callable[[str], None]

MAX_THREADS = 32
"""The most threads that one synchronous function may occupy, over all conversations."""


class ToolError(Exception):
    """A failure whose message is written for the model."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Json
    """A JSON Schema of the arguments."""
    run: Callable[[Json, OnUpdate], Awaitable[str]]
    policy: Policy = "allow"
    """Applies where the gate's policy does not name the tool."""

    def __post_init__(self) -> None:
        if not TOOL_NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name a tool: {TOOL_NAME_RULE}")

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @classmethod
    def from_function(cls, function: Callable[..., Any], *, name: str | None = None) -> "Tool":
        """The docstring describes the tool, and the annotations are its schema."""
        named = function.func if isinstance(function, partial) else function
        parameters = inspect.signature(function, eval_str=True).parameters
        # What a partial has bound is its author's, and not for the model to see or change.
        hidden = {"on_update", *(function.keywords if isinstance(function, partial) else ())}
        offered = {
            key: parameter
            for key, parameter in parameters.items()
            if key not in hidden and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        # Prefixed and aliased, because a parameter may be called `schema` or `copy`, as a model's attributes are.
        fields: Json = {f"arg_{key}": _field(parameter) for key, parameter in offered.items()}
        model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        threads = asyncio.Semaphore(MAX_THREADS)

        async def run(arguments: Json, on_update: OnUpdate) -> str:
            typed = model.model_validate(arguments)
            values = {key: getattr(typed, f"arg_{key}") for key in offered}
            if "on_update" in parameters:
                values["on_update"] = on_update
            positional = [values.pop(key) for key, each in offered.items() if each.kind is each.POSITIONAL_ONLY]
            call = partial(function, *positional, **values)
            result = call() if inspect.iscoroutinefunction(function) else await _in_limited_thread(call, threads)
            if inspect.isawaitable(result):
                result = await result
            return result if isinstance(result, str) else to_json(result, serialize_unknown=True).decode()

        return cls(name or getattr(named, "__name__", type(named).__name__), inspect.getdoc(named) or "", schema, run)


async def _in_limited_thread(call: Callable[[], Any], threads: asyncio.Semaphore) -> Any:
    """A thread cannot be cancelled, so it counts toward the limit until it ends, even if its call has timed out."""
    loop = asyncio.get_running_loop()

    def call_and_release() -> Any:
        try:
            return call()
        finally:
            with suppress(RuntimeError):  # The loop has closed in the meantime.
                loop.call_soon_threadsafe(threads.release)

    await threads.acquire()
    return await in_thread(call_and_release)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, Field(alias=parameter.name)], default


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

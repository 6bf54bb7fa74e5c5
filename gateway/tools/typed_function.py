"""Derives a schema from a Python function's annotations, and calls the function with a model's arguments."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from channels.files import File
from config.payloads import Json
from gateway.tasks import in_thread
from gateway.tools.context import ToolContext, context_or_default
from gateway.tools.errors import ToolError
from gateway.tools.output import OnUpdate, Part, ToolOutput
from providers.messages import ImageContent

MAX_THREADS = 32
"""The most threads that one synchronous function may occupy, over all conversations."""


class TypedFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._threads = asyncio.Semaphore(MAX_THREADS)
        unwrapped = function.func if isinstance(function, partial) else function
        self.name: str = getattr(unwrapped, "__name__", type(unwrapped).__name__)
        self.description = inspect.getdoc(unwrapped) or ""

        # What a partial has bound is its author's, and not for the model to see or change.
        bound = function.keywords if isinstance(function, partial) else {}
        self._parameters = [
            parameter
            for parameter in inspect.signature(function, eval_str=True).parameters.values()
            if parameter.name not in bound and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        # Prefixed and aliased, because a parameter may be called `schema` or `copy`, as a model's attributes are.
        fields: Json = {
            f"arg_{parameter.name}": _field(parameter)
            for parameter in self._parameters
            if parameter.name != "on_update" and not _context_class(parameter.annotation)
        }
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        del self.schema["title"]

    async def run(self, arguments: Json, on_update: OnUpdate) -> ToolOutput:
        call = self._bind(arguments, on_update)
        result = call() if inspect.iscoroutinefunction(self._function) else await self._in_thread(call)
        if inspect.isawaitable(result):
            result = await result
        return _as_output(result)

    def _bind(self, arguments: Json, on_update: OnUpdate) -> Callable[[], Any]:
        validated = self._model.model_validate(arguments)
        positional, keywords = [], {}
        for parameter in self._parameters:
            value: object
            if parameter.name == "on_update":
                value = on_update
            elif wanted := _context_class(parameter.annotation):
                value = context_or_default()
                if not isinstance(value, wanted):
                    raise ToolError("This tool works only in a chat.")
            else:
                value = getattr(validated, f"arg_{parameter.name}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return partial(self._function, *positional, **keywords)

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        """A thread cannot be cancelled, so it counts toward the limit until it ends, even after its call timed out."""
        loop = asyncio.get_running_loop()

        def call_and_release() -> Any:
            try:
                return call()
            finally:
                with suppress(RuntimeError):  # The loop has closed in the meantime.
                    loop.call_soon_threadsafe(self._threads.release)

        await self._threads.acquire()
        return await in_thread(call_and_release)


def _context_class(annotation: Any) -> type[ToolContext] | None:
    """Finds `ToolContext`, or a subclass of it, also inside `Annotated` and unions."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return next(filter(None, map(_context_class, get_args(annotation))), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, ToolContext) else None


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, Field(alias=parameter.name)], default


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _as_output(result: object) -> ToolOutput:
    if isinstance(result, Part):
        return result
    if isinstance(result, list | tuple) and any(isinstance(item, File | ImageContent) for item in result):
        return [part for item in result for part in _parts_of(item)]
    text, *files = _parts_of(result)
    return [text, *files] if files else text


def _parts_of(value: object) -> list[Part]:
    """Turns data into JSON. A file inside the data becomes a part of its own, and leaves its name in the JSON."""
    if isinstance(value, Part):
        return [value]
    files: list[File] = []

    def without_files(item: object) -> object:
        if isinstance(item, File):
            files.append(item)
            return item.name
        if isinstance(item, dict):
            return {key: without_files(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [without_files(each) for each in item]
        return item

    text = to_json(without_files(value), serialize_unknown=True).decode()
    return [text, *files]

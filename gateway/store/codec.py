"""Our own versioned JSON for what is stored."""

import json
from functools import cache
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Discriminator, TypeAdapter

from channels.inbound import Inbound, Route
from channels.markup.page import Segment
from gateway.store.progress import Progress
from providers.messages import Message

VERSION = 1
T = TypeVar("T")


class Codec(Generic[T]):
    def __init__(self, shape: Any) -> None:
        self._adapter = cache(lambda: TypeAdapter(shape))

    def dump(self, value: T) -> str:
        # ASCII only, so that NULs and lone surrogates survive in any database.
        return json.dumps({"v": VERSION, "value": value}, default=_fields, separators=(",", ":"))

    def load(self, stored: str) -> T:
        value: T = self._adapter().validate_python(json.loads(stored)["value"])
        return value


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


INBOUND = Codec[Inbound](Inbound)
ROUTE = Codec[Route](Route)
# A whole history is loaded before the first words, and picking the class by its role is the quicker way.
MESSAGE = Codec[Message](Annotated[Message, Discriminator("role")])
PROGRESS = Codec[Progress](Progress)
ANSWER = Codec[list[Segment]](list[Segment])

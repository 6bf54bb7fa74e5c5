"""Our own versioned JSON for what is stored."""

import json
from functools import cache
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Discriminator, TypeAdapter

from channels.files import StoredFile
from channels.inbound import Earlier, Route
from gateway.job import Job
from gateway.store.errors import UnreadableRow
from gateway.store.progress import Progress
from gateway.store.records import Exchange, Summary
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
        """Raises `UnreadableRow`, whose message quotes nothing of what people wrote."""
        try:
            wrapped = json.loads(stored)
            if wrapped["v"] != VERSION:
                raise UnreadableRow("it has an unknown version")
            value: T = self._adapter().validate_python(wrapped["value"])
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise UnreadableRow(type(error).__name__) from None
        return value


def _fields(value: Any) -> dict[str, Any]:
    """Bytes are left out, because they are stored as blobs."""
    fields = {name: getattr(value, name) for name in value.__dataclass_fields__}
    return {name: field for name, field in fields.items() if not isinstance(field, bytes)}


JOB = Codec[Job](Annotated[Job, Discriminator("kind")])
# A whole history is loaded before the first words, and picking the class by its role is the quicker way.
MESSAGE = Codec[Message](Annotated[Message, Discriminator("role")])
ROUTE = Codec[Route](Route)
PROGRESS = Codec[Progress](Progress)
FILES = Codec[tuple[StoredFile, ...]](tuple[StoredFile, ...])
EXCHANGE = Codec[Exchange](Exchange)
SUMMARY = Codec[Summary](Summary)
EARLIER = Codec[Earlier](Earlier)

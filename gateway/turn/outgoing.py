"""The files that go out with a reply."""

from collections.abc import Sequence
from dataclasses import replace

from channels.files import File, StoredFile
from config.language import tr
from config.redaction import redact_file
from gateway.job import Job
from gateway.readers.kinds import UNKNOWN, kind_of
from gateway.store.blobs import Blobs
from gateway.tools.errors import ToolError
from gateway.tools.files import checked
from gateway.tools.share import COPIES, current_share

MAX_FILES = 20
"""In one reply."""
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def check_room(attached: Sequence[StoredFile]) -> None:
    if len(attached) >= MAX_FILES:
        raise ToolError(tr("A reply can carry at most {limit} files, so the rest were not sent.", limit=MAX_FILES))


async def store_outgoing(blobs: Blobs, job: Job, file: File, attached: Sequence[StoredFile]) -> StoredFile:
    """Raises `ToolError` if the reply cannot take the file."""
    check_room(attached)
    file = checked(file)
    if file.media_type in PICTURE_TYPES and kind_of(file.content) == UNKNOWN:
        # A model that cannot draw often invents base64, and no chat could show the result.
        raise ToolError(tr("{name} does not hold a valid image, so it was not sent.", name=file.name))
    async with current_share().storing(COPIES * len(file.content)):
        return await blobs.save(job.id, replace(file, content=redact_file(file.content)))

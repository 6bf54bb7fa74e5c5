"""What a tool may return, and how that is shared out between the chat and the model."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from channels.files import File
from gateway.tools.context import context_or_default
from gateway.tools.errors import ToolError
from gateway.tools.files import checked
from gateway.tools.images import PrepareImage, image_for_model
from providers.messages import ImageContent


@dataclass(frozen=True, slots=True)
class Document:
    """A file that the model is to read. It is not sent to the chat."""

    file: File


ReadDocument = Callable[[File], Awaitable[Sequence[str | ImageContent]]]
"""Gives what the model gets of a document, or raises `ToolError` with the reason."""
OnUpdate = Callable[[str], None]
Part = str | File | ImageContent | Document
"""Text is for the model. A file is for the chat, and for the model too if it is an image. `ImageContent` is for the
model alone."""
ToolOutput = Part | Sequence[Part]

MAX_FILES_PER_CALL = 10


def size_of(output: ToolOutput) -> int:
    """The bytes that it takes in memory."""
    if isinstance(output, Document):
        return size_of(output.file)
    if isinstance(output, File):
        return len(output.content)
    if isinstance(output, ImageContent):
        return len(output.data)
    return sys.getsizeof(output) if isinstance(output, str) else sum(map(size_of, output))


async def distribute(
    output: ToolOutput, prepare_image: PrepareImage, read_document: ReadDocument | None = None
) -> tuple[str, list[ImageContent]]:
    """Attaches the files to the reply, and returns the text and the images for the model.

    A file that cannot be sent does not fail the call, because the tool has run. The text says what became of it.
    """
    parts = await _with_documents_read([output] if isinstance(output, Part) else output, read_document)
    files = [part for part in parts if not isinstance(part, str)]
    notes, images = [], []
    for file in files[:MAX_FILES_PER_CALL]:
        if isinstance(file, File):
            notes.append(await _attach(file))
        try:
            if image := await image_for_model(file, prepare_image):
                images.append(image)
        except ToolError as error:
            notes.append(f"[You cannot be shown this image. {error}]")
    if len(files) > MAX_FILES_PER_CALL:
        notes.append(f"[Only the first {MAX_FILES_PER_CALL} of {len(files)} files were kept.]")
    # The notes come first, so that they survive when a long result is cut.
    return "\n\n".join([*notes, *(part for part in parts if isinstance(part, str))]), images


async def _with_documents_read(parts: Sequence[Part], read: ReadDocument | None) -> list[str | File | ImageContent]:
    readable = [part for part in parts if isinstance(part, Document)][:MAX_FILES_PER_CALL]
    result: list[str | File | ImageContent] = []
    for part in parts:
        if not isinstance(part, Document):
            result.append(part)
        elif read is None or part not in readable:
            result.append(f"[The file {part.file.name} was left out.]")
        else:
            try:
                result += await read(part.file)
            except ToolError as error:
                result.append(f"[The file {part.file.name} was left out. {error}]")
    return result


async def _attach(file: File) -> str:
    try:
        file = checked(file)
        await context_or_default().attach(file)
    except ToolError as error:
        return f"[The file {file.name} was not sent. {error}]"
    return f"[The file {file.name} is attached to your reply.]"

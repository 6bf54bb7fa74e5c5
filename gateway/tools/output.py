"""What a tool may return, and how that is shared out between the chat and the model."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO

from channels.files import File, is_text_type
from gateway.tasks import in_thread
from gateway.tools.context import context_or_default
from gateway.tools.errors import ToolError
from gateway.tools.files import checked
from providers.messages import ImageContent

OnUpdate = Callable[[str], None]
Part = str | File | ImageContent
"""Text is for the model. A file is for the chat, and for the model too if it is an image. `ImageContent` is for the
model alone."""
ToolOutput = Part | Sequence[Part]
PrepareImage = Callable[[File], Awaitable[File]]
"""Makes an image into one that models take, or raises `ToolError` with the reason."""

MAX_FILES_PER_CALL = 10
MAX_IMAGE_BYTES = 3_750_000
"""In base64 this is 5 MB, which is Anthropic's limit."""
MAX_IMAGE_EDGE = 8000


async def distribute(output: ToolOutput, prepare_image: PrepareImage) -> tuple[str, list[ImageContent]]:
    """Attaches the files to the reply, and returns the text and the images for the model.

    A file that cannot be sent does not fail the call, because the tool has run. The text says what became of it.
    """
    parts = [output] if isinstance(output, Part) else output
    files = [part for part in parts if not isinstance(part, str)]
    notes, images = [], []
    for file in files[:MAX_FILES_PER_CALL]:
        if isinstance(file, File):
            notes.append(await _attach(file))
        try:
            if image := _as_image_file(file):
                image = await prepare_image(image)
                images.append(ImageContent(b64encode(image.content).decode(), image.media_type))
        except ToolError as error:
            notes.append(f"[You cannot be shown this image. {error}]")
    if len(files) > MAX_FILES_PER_CALL:
        notes.append(f"[Only the first {MAX_FILES_PER_CALL} of {len(files)} files were kept.]")
    # The notes come first, so that they survive when a long result is cut.
    return "\n\n".join([*notes, *(part for part in parts if isinstance(part, str))]), images


async def _attach(file: File) -> str:
    try:
        file = checked(file)
        await context_or_default().attach(file)
    except ToolError as error:
        return f"[The file {file.name} was not sent. {error}]"
    return f"[The file {file.name} is attached to your reply.]"


def _as_image_file(part: File | ImageContent) -> File | None:
    if isinstance(part, ImageContent):
        return File("image", b64decode(part.data), part.media_type)
    is_image = part.media_type.startswith("image/") and not is_text_type(part.media_type)
    return part if is_image else None


async def unscaled_image(file: File) -> File:
    """Passes on an image that providers take as it is, under its true type. Any other would fail the whole request."""
    media_type, size = await in_thread(partial(_header_of, file.content))
    if len(file.content) > MAX_IMAGE_BYTES or max(size) > MAX_IMAGE_EDGE:
        raise ToolError("It is too large.")
    return replace(file, media_type=media_type)


def _header_of(content: bytes) -> tuple[str, tuple[int, int]]:
    from PIL import Image

    try:
        image = Image.open(BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (OSError, Image.DecompressionBombError):
        raise ToolError("It is not a readable PNG, JPEG, GIF or WebP file.") from None
    return f"image/{str(image.format).lower().replace('mpo', 'jpeg')}", image.size

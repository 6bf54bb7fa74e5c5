"""Makes an image into one that every model takes: an upright JPEG or PNG of the size that models use."""

import math
import resource
from collections.abc import Callable
from io import BytesIO
from pathlib import PurePosixPath
from typing import cast

from PIL import AvifImagePlugin, ExifTags, Image, ImageFile, ImageOps, ImageStat

from channels.files import File
from config.language import tr
from gateway.readers.reading import Reading, ReadRequest, Unreadable

MAX_EDGE = 1568
"""Providers scale a larger image down to about this themselves."""
MAX_BYTES = 1_000_000
MAX_PIXELS = 52_000_000
"""Phones take up to 50 megapixels. A JPEG may have more, because it is never decoded at its full size."""
LARGE_WEBP_PIXELS = 12_000_000
"""Decoding a WebP takes 16 bytes for each pixel."""
MAX_IMAGES = 10
"""From one file."""
MAX_UNDECODED_BYTES = 1000
STRIP_PIXELS = 300_000
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_PHOTO_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
_MODEL_KINDS = ("image/jpeg", "image/png")
# Pillow would count a JPEG's pixels before `draft` has reduced them, so `fitted` counts them instead.
Image.MAX_IMAGE_PIXELS = None
# A thread for each core would use up the process's address space on a large machine.
AvifImagePlugin.DEFAULT_MAX_THREADS = 1


def read(request: ReadRequest) -> Reading:
    try:
        return _read(request.file)
    except OSError:
        # libwebp reports a lack of memory in the same way as damage.
        if request.file.media_type == "image/webp" and _pixels_of_webp(request.file.content) > LARGE_WEBP_PIXELS:
            raise MemoryError from None
        raise


def _pixels_of_webp(content: bytes) -> int:
    """From the header of its first chunk, which is extended, lossless or lossy."""

    def bits(start: int, skipped: int, count: int) -> int:
        return int.from_bytes(content[start : start + 6], "little") >> skipped & (1 << count) - 1

    if content[12:16] == b"VP8X":
        return (bits(24, 0, 24) + 1) * (bits(24, 24, 24) + 1)
    if content[12:16] == b"VP8L":
        return (bits(21, 0, 14) + 1) * (bits(21, 14, 14) + 1)
    return bits(26, 0, 14) * bits(26, 16, 14) if content[12:16] == b"VP8 " else 0


def _read(file: File) -> Reading:
    try:
        image = opened(file)
    except OSError:
        # So few bytes cost nothing to pass on, and the provider's decoder may take what Pillow does not.
        if file.media_type in _MODEL_KINDS and len(file.content) <= MAX_UNDECODED_BYTES:
            return Reading(images=(file,))
        raise
    if image.format == "TIFF":
        return _pages(image, file.name)
    if image.format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
        return Reading(
            images=(fitted(image, file.name),), notes=(tr("Only the first frame of {name} was seen.", name=file.name),)
        )
    if _is_fit(image, file):
        # Decoding it shows whether it is damaged.
        image.load()
        return Reading(images=(file,))
    notes: tuple[str, ...] = ()
    if max(image.size) > max(2 * MAX_EDGE, 4 * min(image.size)):
        notes = (
            tr("{name} is very long and was scaled down. If it has small print, send it in parts.", name=file.name),
        )
    return Reading(images=(fitted(image, file.name),), notes=notes)


def opened(file: File) -> Image.Image:
    """Reads only the header. Pillow's other formats are not tried, since some of them start other programs."""
    if file.media_type != "image/heic":
        return Image.open(BytesIO(file.content), formats=_FORMATS)
    import pi_heif

    # Each thread would reserve address space, which the process's memory limit counts.
    pi_heif.register_heif_opener(decode_threads=1, thumbnails=False)
    return Image.open(BytesIO(file.content), formats=("HEIF",))


def fitted(image: Image.Image, name: str) -> File:
    is_photo = image.format in _PHOTO_FORMATS
    # A JPEG can be decoded at a half, a quarter or an eighth of its size, in that much less memory.
    scale = min(1, MAX_EDGE / max(image.size))
    image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    small = _scaled_down(image)
    # Pillow has turned a TIFF while decoding it, and removed its tag.
    small.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    # Its pixels are freed before the next steps make their copies. A TIFF may have further pages.
    if image.format != "TIFF":
        image.close()
    image = small
    ImageOps.exif_transpose(image, in_place=True)
    image = _without_transparency(image)
    stem = PurePosixPath(name).stem
    # PNG keeps small print sharp, where it is not too large.
    if not is_photo and len(png := _encoded(image, "PNG", compress_level=3)) <= MAX_BYTES:
        return File(f"{stem}.png", png, "image/png")
    for quality in (85, 70, 50, 30):
        if len(jpeg := _encoded(image, "JPEG", quality=quality)) <= MAX_BYTES:
            break
    return File(f"{stem}.jpg", jpeg, "image/jpeg")


def _is_fit(image: Image.Image, file: File) -> bool:
    return (
        file.media_type in _MODEL_KINDS
        and len(file.content) <= MAX_BYTES
        and max(image.size) <= MAX_EDGE
        and image.mode in ("RGB", "RGBA", "L", "P")
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )


def _pages(image: Image.Image, name: str) -> Reading:
    """Scanners and fax machines put a whole document into one TIFF."""
    count, pages = getattr(image, "n_frames", 1), []
    for number in range(min(count, MAX_IMAGES)):
        image.seek(number)
        pages.append(fitted(image, name))
    if count <= MAX_IMAGES:
        return Reading(images=tuple(pages))
    note = tr(
        "Only the first {limit} of the {total} pages of {name} were seen.", limit=MAX_IMAGES, total=count, name=name
    )
    return Reading(images=tuple(pages), notes=(note,))


def _too_large(name: str) -> Unreadable:
    return Unreadable(
        tr("{name} is too large: the limit is {limit:g} megapixels.", name=name, limit=MAX_PIXELS / 1_000_000)
    )


def _scaled_down(image: Image.Image) -> Image.Image:
    """A new image in eight bits. It is made strip by strip, because each step on the whole would copy it."""
    (width, height), rows_between = _decoded(image)
    scale = min(1, MAX_EDGE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    if image.mode.startswith(("I", "F")):
        mode = "F"
    small = Image.new(mode, size)
    ratio = height / size[1]
    step = max(8, int(STRIP_PIXELS / width / ratio))
    # The filter reaches three rows of the result to each side.
    margin = 3 * ratio + 1
    for top in range(0, size[1], step):
        bottom = min(top + step, size[1])
        first = max(0, math.floor(top * ratio - margin))
        strip = rows_between(first, min(height, math.ceil(bottom * ratio + margin))).convert(mode)
        box = 0, top * ratio - first, width, min(strip.height, bottom * ratio - first)
        small.paste(strip.resize((size[0], bottom - top), Image.Resampling.LANCZOS, box), (0, top))
    if mode != "F":
        return small
    # A plain conversion would turn every value above 255 white.
    _, brightest = cast(tuple[float, float], small.getextrema())
    return small.point(lambda value: value * (255 / (brightest or 1))).convert("L")


def _decoded(image: Image.Image) -> tuple[tuple[int, int], Callable[[int, int], Image.Image]]:
    """Its size, and what gives the rows from one up to another."""
    if image.format != "HEIF":
        # Pillow would first fill all of the memory that there is. It keeps a pixel of several bands in four bytes.
        allowed, _ = resource.getrlimit(resource.RLIMIT_DATA)
        if len(image.getbands()) > 1 and 0 < allowed < 4 * image.width * image.height:
            raise MemoryError
        image.load()
        return image.size, lambda top, bottom: image.crop((0, top, image.width, bottom))
    import pi_heif

    # Through Pillow, the decoder's pixels would be copied whole.
    assert isinstance(image, ImageFile.ImageFile) and image.fp
    heif = pi_heif.open_heif(image.fp, remove_stride=False)
    pixels, stride = heif.data, heif.stride

    def rows_between(top: int, bottom: int) -> Image.Image:
        size = heif.size[0], bottom - top
        return Image.frombytes(heif.mode, size, pixels[top * stride : bottom * stride], "raw", heif.mode, stride)

    return heif.size, rows_between


def _without_transparency(image: Image.Image) -> Image.Image:
    """The background is white, unless the drawing itself is so light that it would vanish on white."""
    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    is_light = ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
    flat = Image.new("RGB", image.size, "dimgray" if is_light else "white")
    flat.paste(image, mask=alpha)
    return flat


def _encoded(image: Image.Image, format: str, **options: int) -> bytes:
    buffer = BytesIO()
    image.save(buffer, format, icc_profile=None, **options)
    return buffer.getvalue()

import base64
import random
from io import BytesIO

import pytest
from PIL import Image

from gateway.readers.reading import Unreadable

pytestmark = pytest.mark.asyncio(loop_scope="module")
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9j"
    "AAAAAERAAAIAAQAAAAAB7AABAAAAAAAAAGoAAgAAAAACVgABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAA"
    "ABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNg"
    "AAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZE"
    "AcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AA"
    "AAACAAAAEHBpeGkAAAAAAwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAA"
    "AJZtZGF0AAAAZigBrxOA+BDhp//8TSj/+nXPD9PMiYn/+tNSR/hUO//WicPySkWzrHl9nv8H4h1KpEq3xpK+HfM2sf+d4tvFAhneIy6JZXLE"
    "P+zlxMa+qdw77mN6fapRbf83mqG4xuGn3Gx6O58SuAAAAAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)
"""The picture that `flag` draws, with a quarter turn. It is given as bytes because our HEIC library cannot encode."""


def flag(size=(64, 32)):
    """Red on the left and blue on the right."""
    image = Image.new("RGB", size, "red")
    image.paste("blue", (size[0] // 2, 0, *size))
    return image


def saved(image, format, **options):
    image.save(buffer := BytesIO(), format, **options)
    return buffer.getvalue()


def turned(image, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(image, format, exif=exif)


def shown(file):
    image = Image.open(BytesIO(file.content), formats=["JPEG", "PNG"])
    assert image.get_format_mimetype() == file.media_type
    assert image.getexif().get(0x0112, 1) == 1
    return image.convert("RGB")


def near(*colour):
    return pytest.approx(colour, abs=25)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
async def test_an_image_that_fits_goes_as_it_is_under_its_true_type(read, format):
    (file,) = (await read("a.webp", content := saved(flag(), format))).images
    assert (file.content, file.media_type) == (content, f"image/{format.lower()}")


@pytest.mark.parametrize("format", ["BMP", "TIFF", "GIF", "WEBP", "AVIF"])
async def test_other_formats_are_converted(read, format):
    reading = await read("a", saved(flag(), format))
    assert shown(reading.images[0]).getpixel((60, 5)) == near(0, 0, 255)
    assert not reading.notes


@pytest.mark.parametrize(
    "content", [HEIC, *(turned(flag(), f) for f in ("JPEG", "PNG", "TIFF"))], ids=["HEIC", "JPEG", "PNG", "TIFF"]
)
async def test_a_photo_is_turned_upright(read, content):
    image = shown((await read("a", content)).images[0])
    assert image.size == (32, 64)
    assert image.getpixel((16, 5)) == near(255, 0, 0)


async def test_a_large_photo_is_scaled_down_and_bounded_in_bytes(read):
    noise = Image.frombytes("RGB", (1600, 1600), random.Random(1).randbytes(3 * 1600 * 1600))
    (file,) = (await read("a.jpg", saved(noise, "JPEG"))).images
    assert shown(file).size == (1568, 1568)
    assert len(file.content) <= 1_000_000


@pytest.mark.parametrize(("ink", "paper"), [("black", (255, 255, 255)), ("white", (105, 105, 105))])
async def test_a_sticker_gets_a_background_on_which_it_shows(read, ink, paper):
    sticker = Image.new("RGBA", (20, 20))
    sticker.paste(ink, (5, 5, 15, 15))
    assert shown((await read("a.webp", saved(sticker, "WEBP", lossless=True))).images[0]).getpixel((0, 0)) == paper


async def test_sixteen_bit_greys_do_not_turn_white(read):
    image = Image.new("I;16", (2, 1), 60_000)
    image.putpixel((0, 0), 30_000)
    assert shown((await read("a.tif", saved(image, "TIFF"))).images[0]).getpixel((0, 0)) == near(127, 127, 127)


@pytest.mark.parametrize(("format", "count", "note"), [("GIF", 1, "first frame"), ("TIFF", 10, "10 of the 12 pages")])
async def test_frames_and_pages_that_are_left_out_are_named(read, format, count, note):
    first, *rest = [Image.new("RGB", (8, 8), (20 * number, 0, 0)) for number in range(12)]
    reading = await read("a", saved(first, format, save_all=True, append_images=rest))
    assert [shown(file).getpixel((0, 0))[0] for file in reading.images] == [20 * number for number in range(count)]
    assert note in reading.notes[0]


async def test_a_very_long_screenshot_gets_a_warning(read):
    assert "send it in parts" in (await read("a.png", saved(flag((100, 4000)), "PNG"))).notes[0]


async def test_a_few_bytes_that_cannot_be_decoded_go_as_they_are(read):
    assert (await read("a", b"\xff\xd8\xff\xe0 tiny")).images[0].media_type == "image/jpeg"


async def test_what_cannot_be_shown_gets_one_line(read):
    with pytest.raises(Unreadable, match=r"cut\.jpg .* damaged"):
        await read("cut.jpg", saved(flag((800, 800)), "JPEG")[:5000])
    with pytest.raises(Unreadable, match="the limit is 52 megapixels"):
        await read("huge.png", saved(Image.new("1", (8000, 8000)), "PNG"))
    with pytest.raises(Unreadable, match="Images are not supported by this model"):
        await read("a.png", saved(flag(), "PNG"), takes_images=False)

"""What a model answers."""

import asyncio
import base64
import random
from io import BytesIO

from PIL import Image

from providers import builder
from providers.footprint import DATA_COPIES, TEXT_COPIES
from providers.http.framing import MAX_PAYLOAD_BYTES
from providers.http.transport import MAX_BODY_BYTES
from tests.bench.limits.trial import WAIT_S
from tests.daemon import until
from tests.fakes.model import Answer

TOO_LARGE = "grew too large"
MAX_SHOWN_CHARS = 40_000
CONCURRENT_RUNS = 500
IMAGE_CHARS = builder.MAX_FOOTPRINT_BYTES // DATA_COPIES // 6
WIDE_CHARS = builder.MAX_FOOTPRINT_BYTES // TEXT_COPIES // 4
START_OF_PNG = b"\x89PNG\r\n\x1a\n"


def all_ask(trial, deltas, people, **options):
    trial.answers[word := f"reply{next(trial.chats)}"] = Answer(deltas, delay_s=0)
    return asyncio.gather(*(trial.ask(word, **options) for _ in range(people)))


async def answered(trial, deltas, *, fails=False, files=None, shown=None, people=1):
    everyone = await all_ask(trial, deltas, people)
    if shown:
        return set(everyone[0].shown.split()) != {shown}
    return any((TOO_LARGE in seen.shown) != fails or files not in (None, len(seen.files)) for seen in everyone)


async def all_running(trial, deltas, **options):
    """As many replies as may run at once. None ends before the model has tried for a while to write them all."""
    gate = asyncio.Event()

    async def open_gate():
        await until(lambda: len(trial.model.requests) >= CONCURRENT_RUNS, WAIT_S)
        await asyncio.sleep(10)
        gate.set()

    everyone, _ = await asyncio.gather(all_ask(trial, [*deltas, gate], CONCURRENT_RUNS, **options), open_gate())
    # Past what a chat shows, the whole text is in a file.
    texts = (seen.files[0].decode() if seen.files else seen.shown for seen in everyone)
    return any(text.split() != "".join(deltas).split() for text in texts)


def largest_pictures(trial, people):
    return answered(trial, with_picture(builder.MAX_REPLY_CHARS_WITH_FILES), files=1, people=people)


def images(count, length):
    """Different images in events of their own, each of this length in base64."""
    contents = (
        base64.b64encode((START_OF_PNG + random.Random(n).randbytes(length))[: length * 3 // 4]).decode()
        for n in range(count)
    )
    return [[{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{each}"}}] for each in contents]


def blocks(count):
    pair = [{"type": "text", "text": "a "}, {"type": "thinking", "thinking": "b"}]
    return [[pair[number % 2]] for number in range(count)]


def padding(mebibytes):
    """Events that hold nothing of the reply."""
    return ["a", *[[{"type": "other", "other": "x" * (2**20 - 200)}]] * mebibytes]


async def formatted(trial, within, past, sign):
    """Past its limit, the Markdown is to show the `sign` that it was taken for text."""
    shown = []
    for text in (within, past):
        trial.model.respond = lambda body, text=text: Answer([text])
        shown.append((await trial.ask()).shown)
    return [sign in each for each in shown] != [False, True]


def with_picture(length):
    """An answer of this length in several events, which is a picture in a `data:` address and then spaces."""
    edge = int(((length - 30_000) / 4) ** 0.5)
    Image.frombytes("RGB", (edge, edge), random.Random(1).randbytes(3 * edge**2)).save(buffer := BytesIO(), "PNG")
    text = f"![a](data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()})".ljust(length)
    return [text[start : start + 100_000] for start in range(0, length, 100_000)]


def table(columns, width=1):
    return "\n".join("|" + f"{cell * width}|" * columns for cell in "a-b")


def inputs(trial):
    longest = ["word " * 1999 + "end\n\n"] * (builder.MAX_REPLY_CHARS // 10_000)
    shown, with_files = ["word " * (MAX_SHOWN_CHARS // 5 - 1) + "word."], builder.MAX_REPLY_CHARS_WITH_FILES
    return {
        "an answer of 40,000 characters": lambda: answered(trial, shown, files=0),
        "an answer of one character more": lambda: answered(trial, [*shown, "."], files=1),
        "a model's reply of 2 million characters": lambda: answered(trial, longest, files=1),
        "a model's reply of one character more": lambda: answered(trial, [*longest, "."], fails=True),
        "a reply of 16 million characters with a picture": lambda: answered(trial, with_picture(with_files), files=1),
        "such a reply of one character more": lambda: answered(trial, with_picture(with_files + 1), fails=True),
        "such a reply of 5.6 million with an emoji": lambda: answered(
            trial, ["🙂", *with_picture(WIDE_CHARS - 1)], files=1
        ),
        "such a reply of one more": lambda: answered(trial, ["🙂", *with_picture(WIDE_CHARS)], fails=True),
        "a model's event of 8 MiB": lambda: answered(trial, ["".join(with_picture(MAX_PAYLOAD_BYTES - 200))], files=1),
        "a model's event of over 8 MiB": lambda: answered(
            trial, ["".join(with_picture(MAX_PAYLOAD_BYTES))], fails=True
        ),
        "a reply with 33.7 MB of images": lambda: answered(trial, images(6, IMAGE_CHARS), files=6),
        "a reply with one image more": lambda: answered(trial, images(6, IMAGE_CHARS) + images(1, 4), fails=True),
        "a reply of 5,000 blocks": lambda: answered(trial, blocks(builder.MAX_BLOCKS), shown="a"),
        "a reply of one block more": lambda: answered(trial, blocks(builder.MAX_BLOCKS + 1), fails=True),
        "a response of 128 MiB": lambda: answered(trial, padding(MAX_BODY_BYTES >> 20), shown="a"),
        "a response of 129 MiB": lambda: answered(trial, padding((MAX_BODY_BYTES >> 20) + 1), fails=True),
        "fifty replies of 2 million characters with an emoji": lambda: answered(
            trial, ["🙂" + longest[0][1:], *longest[1:]], files=1, people=50
        ),
        "ten replies of 16 million characters with a picture": lambda: largest_pictures(trial, people=10),
        "ten replies with 33.7 MB of images": lambda: answered(trial, images(6, IMAGE_CHARS), files=6, people=10),
        "a formula of 2,500 characters, and of more": lambda: formatted(
            trial, *(f"$${'x' * (length - 7)}+\\alpha$$" for length in (2500, 2501)), "$$"
        ),
        "a table of 40 columns, and of 41": lambda: formatted(trial, table(40), table(41), "|-|"),
        "an address of 1,000 characters, and of more": lambda: formatted(
            trial, *(f"[a]({'https://example.com/'.ljust(length, 'x')})" for length in (1000, 1001)), "example.com"
        ),
        "lists that are 8 deep, and 9": lambda: formatted(trial, "- " * 8 + "a", "- " * 9 + "a", "- a"),
        "a heading of 2,000 characters, and of more": lambda: formatted(
            trial, *("# ".ljust(length, "x") + "\n" for length in (2000, 2001)), "#"
        ),
    }


def long_inputs(trial):
    paragraph = "🙂" + "word " * 199 + "en\n\n"
    return {
        "500 running questions that fill the history": lambda: all_running(
            trial, ["read"], file=("a.txt", "text/plain", (paragraph * 95).encode())
        ),
        "500 running replies of 40,000 characters": lambda: all_running(trial, [paragraph] * 40),
        "500 running replies of 500,000 characters": lambda: all_running(trial, [paragraph * 10] * 50),
    }

"""What a model answers."""

import base64
import random
from io import BytesIO

from PIL import Image

from providers import builder
from providers.http.framing import MAX_PAYLOAD_BYTES
from tests.fakes.model import Answer

TOO_LARGE = "grew too large"
MAX_SHOWN_CHARS = 40_000


async def answered(trial, deltas, *, fails=False, files=None):
    trial.model.respond = lambda body: Answer(deltas, delay_s=0)
    seen = await trial.ask()
    return (TOO_LARGE in seen.shown) != fails or files not in (None, len(seen.files))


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
        "a model's event of 8 MiB": lambda: answered(trial, ["".join(with_picture(MAX_PAYLOAD_BYTES - 200))], files=1),
        "a model's event of over 8 MiB": lambda: answered(
            trial, ["".join(with_picture(MAX_PAYLOAD_BYTES))], fails=True
        ),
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

"""Small random changes to a text or to JSON, which keep enough of its shape to get past a parser's first checks."""

import json
from contextlib import suppress

ODD_TEXTS = [
    "",
    " ",
    "\0",
    "\ud83d",
    "\ude00",
    "😀",
    "\n",
    "\r",
    "/stop",
    "-1",
    "١",
    "²",
    "x" * 5000,
    "../",
    "%",
    "<|>",
]
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 1.5, 10**6, -(10**6), 2**63, -(2**63), 10**400, 1e308, float("inf"), float("nan")),
    *([], [None], [[]], ["x"], [{}], {}, {"type": None}, {"x": {}}, *ODD_TEXTS),
]
_DEEP = "<deep>"
"""Stands for nesting that `json` cannot write. Such an input is tried, and is not changed any further."""


def encoded(value):
    return json.dumps(value).encode()


def changed_text(text, random, scraps):
    start = random.randint(0, len(text))
    end = min(len(text), start + random.choice([0, 0, 1, 1, 2, 5, 20, 200]))
    options = [
        *[random.choice(scraps)] * 6,
        *[""] * 3,
        chr(random.randrange(32, 127)),
        text[random.randint(0, len(text)) :][: random.randint(1, 40)],
        text[start:end] * random.choice([2, 2, 3, 30, 300]),
    ]
    return text[:start] + random.choice(options) + text[end:]


def text_mutator(scraps, max_chars):
    """For an input that `split` reads."""

    def mutate(data, random):
        choices, text = split(data)
        for _ in range(random.randint(1, 4)):
            text = changed_text(text, random, scraps)
        return joined(random.randrange(2**16) if random.random() < 0.3 else choices, text[:max_chars])

    return mutate


def split(data):
    """Gives a number from which a target draws its choices, such as where to cut, and a text."""
    return int.from_bytes(data[:2]), data[2:].decode(errors="surrogatepass")


def joined(choices, text):
    return choices.to_bytes(2) + text.encode(errors="surrogatepass")


def _places(value):
    """Each value inside it, as its holder and its key there."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def json_mutator(seeds, scraps=()):
    """Drops, repeats and retypes fields, and grafts in parts of the seeds. The outermost value keeps its type."""
    parts = [(key, json.dumps(holder[key])) for seed in seeds for holder, key in _places(json.loads(seed))]

    def change(holder, key, random):
        value = holder[key]
        match random.randrange(8):
            case 0:
                del holder[key]
            case 1 | 2 if isinstance(value, str):
                holder[key] = changed_text(value, random, [*ODD_TEXTS, *scraps])
            case 3 if alike := [part for name, part in parts if name == key]:
                holder[key] = json.loads(random.choice(alike))
            case 4 if isinstance(holder, dict):
                name, part = random.choice(parts)
                holder[str(name)] = json.loads(part)
            case 4:
                holder.insert(random.randint(0, len(holder)), json.loads(json.dumps(value)))
            case _:
                holder[key] = _DEEP if random.random() < 0.02 else json.loads(json.dumps(random.choice(ODD_VALUES)))

    def mutate(data, random):
        document = json.loads(random.choice(seeds))
        with suppress(ValueError, RecursionError):
            if data.count(b"[") < 300:
                document = json.loads(data)
        for _ in range(random.choice([1, 1, 2, 3])):
            if places := list(_places(document)):
                change(*random.choice(places), random)
        depth = random.choice([300, 900, 1100])
        return encoded(document).replace(encoded(_DEEP), b"[" * depth + b"]" * depth)

    return mutate

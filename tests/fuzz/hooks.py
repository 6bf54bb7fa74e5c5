"""A webhook's body stays data: it makes no markup in a text and no line of its own in a prompt, or it is refused."""

import json

from config.schema.api import HookSettings
from gateway.http.api.bodies import ApiError, parse_json
from gateway.http.api.hooks import ONLY_DATA, message_from
from tests.channels.markup.judges import Html, finished
from tests.fuzz.mutation import encoded, json_mutator

SEEDS = [
    encoded({"title": "*a* [b](https://example.com/c_d) &amp; $e$", "log": "a\n```\nb", "items": [{"n": 1.5}]}),
    encoded({"title": "1. <b>a</b> | `c` \\(d\\)", "log": "`a`", "items": [{"n": 2}, {"n": "3"}]}),
    encoded({"title": "# a", "log": "`` ` [a](https://example.com) `"}),
    encoded({"title": {"a": ["# b"]}, "log": None}),
]
mutate = json_mutator(
    SEEDS, [*"*_`~[]()<>#|$\\&!+=-.:\t\x0b\x85\u2028\u200b", "```", "https://", "1) ", "{{ 1 }}", "**"]
)


def _filled(body, **template):
    message = message_from(HookSettings(channel="a", chat="1", **template), body)
    return message and (message.text or message.prompt)


def _outline(text):
    return Html("".join(page.text for page in finished("web", text))).outline


def _tags(text):
    return {part[0].strip("/") for part in _outline(text) if isinstance(part, tuple)}


async def check(data):
    try:
        body = parse_json(data)
        text, code = _filled(body, text="{{ title }}"), _filled(body, text="{{ log | code }}\n\n**end**")
        prompt = _filled(body, prompt="Explain {{ title }}")
        _filled(
            body, text="{% for item in items | sort(attribute='n') %}{{ item.n | float | round | int }}{% endfor %}"
        )
    except ApiError as error:
        assert error.status in (400, 422)
        return
    assert _tags(text or "") <= {"a"}
    assert _tags(code) <= {"pre", "code", "strong"}
    assert _outline(code)[-3:] == [("strong",), "end", ("/strong",)]
    asked, _, last = prompt.splitlines()
    assert last == ONLY_DATA
    json.loads(asked.removeprefix("Explain "))

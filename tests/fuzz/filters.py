"""A model's text reads the same however it was cut into deltas, no draft shows a secret, and it can be stored."""

from itertools import pairwise
from random import Random

from config.redaction import add_secrets
from gateway.agent.events import (
    MessageEnd,
    MessageUpdate,
)
from gateway.delivery.filters import tidy
from gateway.delivery.reply import Display, Reply
from gateway.store.codec import MESSAGE
from providers.events import StreamEvent
from providers.inline.tool_calls import is_json_call
from providers.messages import AssistantMessage, TextContent
from tests.fuzz.mutation import joined, split, text_mutator

SECRET = "sk-0123456789-abcdef"
_DATA = "QUJD" * 19
_TEXTS = [
    f"<think>Is it `</think>`? {SECRET}</think>\n\nIt is {SECRET}.",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
    "Hm.\n</think>\n<final>Yes.</final>",
    'So <tool_call>\n{"name": "f", "arguments": {}}\n</tool_call> and\n```\n<function=f></function>\n```',
    "[TOOL_CALLS][{}]",
    '```json\n[{"name": "f", "arguments": {"a": 1}}]\n```',
    'See \ue200cite\ue202turn0\ue201 and \ue200entity\ue202["city","Oslo"]\ue201【4:0†source】.',
    f'![a plan](data:image/png;base64,{_DATA} "b") <img src="data:image/svg+xml,%3Csvg%3E"> data:;base64,{_DATA}=',
    "Here: data:image/png;base64," + f"{_DATA}\n" * 60 + "QQ==\n\nThat is all.",
    f"[a file](data:application/pdf;base64,{_DATA * 60}) and `data:text/plain,a`",
]
_SCRAPS = [
    *("<think>", "</think>", "[THINK]", "[/THINK]", "<final>", "</final>", "<|end|>", "<|start|>assistant", " and "),
    *(
        "<tool_call>",
        "</tool_call>",
        "<function=",
        "</function>",
        "<|python_tag|>",
        "{",
        '{"name":"f"',
        "【",
        "†",
        "】",
    ),
    *(
        "\ue200",
        "\ue201",
        "\ue202",
        "data:",
        "image/png",
        ";base64,",
        "![",
        "](",
        ")",
        "%2B",
        "=",
        _DATA,
        '"',
        "<",
        ">",
    ),
    *("`", "```", "~~~", "\n", "\r\n", " ", "\ud83d", "\0", SECRET, SECRET[:10], SECRET[10:]),
]
SEEDS = [joined(index, text) for index, text in enumerate(_TEXTS)]
mutate = text_mutator(_SCRAPS, max_chars=10_000)


def _shown(message, cuts, display):
    reply = Reply(display)
    for start, end in pairwise([0, *cuts, None]):
        reply.on_event(MessageUpdate(StreamEvent("text_delta", 0, message.text[start:end])))
        if cuts:
            assert not any(SECRET in segment.text for segment in reply.segments())
    reply.on_event(MessageEnd(message))
    reply.finish()
    return reply.segments()


async def check(data):
    choices, text = split(data)
    random = Random(choices)
    add_secrets([SECRET])
    display = Display("full", inline_thinking=random.random() < 0.9)
    stop_reason = random.choice(["stop", "stop", "length"])
    message = AssistantMessage([TextContent(text)], stop_reason, is_unparsed_call=is_json_call(text, ["f"]))
    whole = _shown(message, [], display)
    assert not any(SECRET in segment.text for segment in whole)
    assert _shown(message, sorted(random.randint(0, len(text)) for _ in range(5)), display) == whole
    kept, files = tidy(message, inline_thinking=display.inline_thinking)
    assert MESSAGE.load(MESSAGE.dump(kept)).stop_reason == stop_reason
    assert all(file.content and "/" not in file.name for file in files)

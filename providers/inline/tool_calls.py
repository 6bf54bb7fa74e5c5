"""Finds tool calls that a server passed on as text. They are never run, because any quoted text could pose as one."""

import re
from collections.abc import Collection

import orjson

from providers.inline.scanning import CodeRanges, Markers

# Each opening marker and the closing one. A call whose closing marker is None or missing lasts to the end of the text.
_TAGS: dict[str, str | None] = {
    **{
        f"<{name}>": f"</{name}>"
        for name in (
            "tool_call", "tool_calls", "function_call", "function_calls", "TOOLCALL", "seed:tool_call",
            "minimax:tool_call", "\uff5cDSML\uff5cfunction_calls", "\uff5cDSML\uff5ctool_calls",
        )
    },
    "<function=": "</function>",  # Qwen Coder and Llama
    "<|python_tag|>": None,  # Llama
    "[TOOL_CALLS]": None,  # Mistral
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",  # LM Studio
    "<|tool_call>": "<tool_call|>",  # Gemma
    "<|tool_call|>": None,  # Granite
    "<|tool_call_start|>": "<|tool_call_end|>",  # LFM
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",  # Kimi
    "<\uff5ctool▁calls▁begin\uff5c>": "<\uff5ctool▁calls▁end\uff5c>",  # DeepSeek
    "<|channel|>commentary to=": "<|call|>",  # gpt-oss
}  # fmt: skip
_OPENING = Markers(_TAGS)
_CALL_FOLLOWS = re.compile(r"\s*+(?:[{\[]|<[^/])|[A-Za-z_]")
_TOO_EARLY_TO_TELL = re.compile(r"\s*+<?\Z")
_STRAY_CLOSING = re.compile(r"\s*</tool_call>")
_JSON_CALL_BEGINNING = Markers(
    f'{fence}{bracket}{{"name":"' for fence in ("", "```", "```json") for bracket in ("", "[")
)
_JSON_CALL_SO_FAR = re.compile(r'(```(json)?)?\[?\{"name":"[\w.-]*("(,("[a-z]*|"(arguments|parameters)".*)?)?)?')


def without_tagged_calls(text: str, *, growing: bool = False) -> tuple[str, bool]:
    """Gives the text around the calls, and whether there were any. A tag that is only mentioned or quoted stays."""
    kept: list[str] = []
    position, code = 0, CodeRanges(text)
    for opening in _OPENING.find_all(text):
        if opening.start() < position or opening.start() in code:
            continue
        if growing and _TOO_EARLY_TO_TELL.match(text, opening.end()):
            return "".join([*kept, text[position : opening.start()]]), bool(kept)
        if _CALL_FOLLOWS.match(text, opening.end()):
            kept.append(text[position : opening.start()])
            position = _end_of_call(text, opening)
    rest = text[position:]
    if growing and kept and "</tool_call>".startswith(rest.lstrip()):
        rest = ""
    return "".join([*kept, _OPENING.held_back(rest) if growing else rest]), bool(kept)


def _end_of_call(text: str, opening: re.Match[str]) -> int:
    closing = _TAGS[opening[0]]
    if closing is None or (at := text.find(closing, opening.end())) < 0:
        return len(text)
    stray = _STRAY_CLOSING.match(text, at + len(closing))
    return stray.end() if stray else at + len(closing)


def may_become_json_call(text: str) -> bool:
    """Whether a growing answer has so far been what a call with no tags around it would be."""
    beginning = "".join(text[:200].split())
    return _JSON_CALL_BEGINNING.begin_with(beginning) or bool(_JSON_CALL_SO_FAR.fullmatch(beginning))


def is_json_call(text: str, tool_names: Collection[str]) -> bool:
    """Whether a whole answer is a call with no tags around it. Only the tool's name tells it from ordinary JSON."""
    source = text.strip().removeprefix("```json").strip("`")
    try:
        value = orjson.loads(source)
    except orjson.JSONDecodeError:
        return False
    match value[0] if isinstance(value, list) and value else value:
        case {"name": str(name), **rest}:
            return name in tool_names and rest.keys() - {"type", "id"} in ({"arguments"}, {"parameters"})
    return False

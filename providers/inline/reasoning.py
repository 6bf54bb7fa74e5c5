"""Separates reasoning from the answer, in the spellings that local models use."""

import re

from providers.inline.scanning import CodeRanges, Markers

_HARMONY_ROLE = "<|start|>assistant"
_HARMONY_ANSWER = "<|channel|>final<|message|>"
_REASONING_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")},
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss, whose format is called Harmony
    f"{_HARMONY_ROLE}<|channel|>analysis<|message|>": "<|end|>",
}
_ANSWER_TAGS = {
    "<final>": "</final>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
    _HARMONY_ANSWER: "<|return|>",
    _HARMONY_ROLE + _HARMONY_ANSWER: "<|return|>",
}
_OPENING = Markers(_REASONING_TAGS)
_ANSWER_OPENING = Markers(_ANSWER_TAGS)
_CLOSING = {closing: Markers([closing]) for closing in (*_REASONING_TAGS.values(), *_ANSWER_TAGS.values())}
# Many chat templates put the opening tag in the prompt, so that the model writes only one of these.
_LONE_CLOSING = Markers({*_REASONING_TAGS.values(), f"<|end|>{_HARMONY_ROLE}{_HARMONY_ANSWER}"} - {"<|end|>"})

_SPACE = re.compile(r"\s*")
_SENTENCE_GOES_ON = re.compile(r" +[a-z(]|[,.:;)\"'`”]")
_BETWEEN_MENTIONS = re.compile(r" ?(and|or|…|\.\.\.|,|/) ?")
_BEFORE_A_MENTION = re.compile(r"(?:[^\s.!?] +|:\s*|(?<!\S)[\"'`“(*]+)\Z")


def begins_in_reasoning(text: str) -> bool:
    """Whether a finished text has reasoning that no tag opened."""
    return not _OPENING.pattern.match(text, _after_space(text, 0)) and bool(split_reasoning(text)[0])


def split_reasoning(
    text: str, *, growing: bool = False, ended_normally: bool = False, awaits_closing: bool = False
) -> tuple[str, str]:
    """Gives (reasoning, answer). Only reasoning that comes before the answer counts.

    `ended_normally` says that the model was not cut off and called no tool, so that it must have meant to answer.
    With `awaits_closing`, a growing text counts as reasoning until a tag closes it, though none has opened it.
    """
    thoughts: list[str] = []
    position = _after_space(text, 0)
    while opening := _OPENING.pattern.match(text, position):
        closing = _REASONING_TAGS[opening[0]]
        end = _find_closing(text, closing, opening.end())
        if end < 0:
            thought, answer = _unclosed(text[position:], opening[0], ended_normally)
            return "".join([*thoughts, thought]).strip(), answer
        if _BETWEEN_MENTIONS.fullmatch(text, opening.end(), end) and _SENTENCE_GOES_ON.match(text, end + len(closing)):
            break  # As in "<think> and </think> are tags".
        thoughts.append(text[opening.end() : end])
        position = _after_space(text, end + len(closing))
    rest = text[position:]
    if growing and (_OPENING.begin_with(rest) or _ANSWER_OPENING.begin_with(rest)):
        return "".join(thoughts).strip(), ""
    if thoughts or _ANSWER_OPENING.pattern.match(rest):
        return "".join(thoughts).strip(), _unwrapped(rest, growing)
    return _split_at_lone_closing(text, growing, ended_normally, growing and awaits_closing)


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _find_closing(text: str, closing: str, start: int) -> int:
    """Skips a tag that the reasoning itself quotes."""
    at = text.find(closing, start)
    while at >= 0 and text[at - 1] == "`" and text[at - 2] != "`" and text.startswith("`", at + len(closing)):
        at = text.find(closing, at + 1)
    return at


def _unclosed(text: str, opening: str, ended_normally: bool) -> tuple[str, str]:
    inside = text.removeprefix(opening)
    if not ended_normally:
        return _CLOSING[_REASONING_TAGS[opening]].held_back(inside), ""
    if _SENTENCE_GOES_ON.match(inside):
        return "", text  # As in "<think> is a tag".
    if (answer := _ANSWER_OPENING.pattern.search(inside)) and answer.start() not in CodeRanges(inside):
        return inside[: answer.start()], _unwrapped(inside[answer.start() :], growing=False)
    return "", inside.lstrip()


def _unwrapped(answer: str, growing: bool) -> str:
    """Removes the tags that some models put around the answer itself."""
    opening = _ANSWER_OPENING.pattern.match(answer)
    if not opening or _SENTENCE_GOES_ON.match(answer, opening.end()):
        return answer.removeprefix(_HARMONY_ROLE)
    closing = _ANSWER_TAGS[opening[0]]
    answer = answer[opening.end() :].lstrip().replace(closing, "", 1)
    return _CLOSING[closing].held_back(answer) if growing else answer


def _split_at_lone_closing(text: str, growing: bool, ended_normally: bool, awaited: bool) -> tuple[str, str]:
    code = CodeRanges(text)
    for closing in _LONE_CLOSING.find_all(text):
        start, end = closing.span()
        if start in code or _BEFORE_A_MENTION.search(text, max(0, start - 8), start):
            continue
        if _SENTENCE_GOES_ON.match(text, end) or _OPENING.pattern.search(text, 0, start):
            break
        if answer := text[end:].lstrip():
            return text[:start].strip(), _unwrapped(answer, growing)
        is_answer = (growing or ended_normally) and not awaited
        return ("", text[:start]) if is_answer else (text[:start].strip(), "")
    if awaited:
        return _LONE_CLOSING.held_back(text).strip(), ""
    return "", _LONE_CLOSING.held_back(text) if growing else text

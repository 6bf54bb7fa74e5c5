"""A TeX formula as MathML, and as a line of Unicode where that is sure to say the same."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_DEEPEST = 40
_LONGEST_LINE = 160  # A longer formula is easier to read as TeX than as one line of brackets.
_HIDES_TEXT = re.compile(r"\\(?:[a-z]*command|[egx]?def|let|[hv]?phantom|(?:eq)?ref|label)(?![A-Za-z])")
_REWRITES = [
    (re.compile(r"(?<!\\)%"), r"\\%"),  # Models mean a percentage, not a comment.
    (re.compile(r"(?<=[0-9]),(?=[0-9])"), "{,}"),  # TeX would put a space into 1,000.
    (re.compile(r"\\tag\{([^{}]*)\}"), r"\\qquad\\text{(\1)}"),
    (re.compile(r"(\\(?:begin|end)\{(?:align|equation|gather|multline))\}"), r"\1*}"),  # These would invent numbers.
]


def _table(plain: str, small: str) -> dict[str, str]:
    return dict(zip(plain, small, strict=True))


_RAISED = _table(
    "0123456789+−=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUW⊤∘′″‴*∗†",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁᵂᵀ°′″‴**†",
)
_LOWERED = _table("0123456789+−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ")
_SCRIPTS = {
    "msup": [_RAISED],
    "msub": [_LOWERED],
    "msubsup": [_LOWERED, _RAISED],
    "munder": [_LOWERED],
    "munderover": [_LOWERED, _RAISED],
}
_ACCENTS = {"ˆ": "\u0302", "¯": "\u0304", "˜": "\u0303", "˙": "\u0307", "¨": "\u0308", "\u20d7": "\u20d7"}
_FUNCTION_APPLICATION = "\u2061"
_UNSPACED_OPERATORS = set("()[]{}⟨⟩⌊⌋⌈⌉|‖/\\!.,;′″∀∃¬∂∇∑∏∫∮")
# Beside one of these, a fraction or a root needs no brackets to show where it ends.
_SEPARATORS = set("+−±∓=≠≈≡<>≤≥→⇒⟹⟺×⋅·,;()[]{}")
_ONE_TERM = re.compile(r"[\d.,]+|[^\W\d][⁰¹²³⁴-₎ᵃ-ᵪₐ-ₜʰ-ʸⱼ]*")


class _NotSimple(Exception):
    pass


def mathml(tex: str, *, display: bool) -> "Element | None":
    """None if the formula is not understood in full."""
    from xml.etree.ElementTree import ParseError, fromstring

    from math_core import LatexError, LatexToMathML

    if _HIDES_TEXT.search(tex):
        return None
    for pattern, replacement in _REWRITES:
        tex = pattern.sub(replacement, tex)
    if "\\\\" in re.sub(r"(?s)\\begin.*\\end", "", tex):  # Outside an environment, a line break would be dropped.
        tex = rf"\begin{{gathered}}{tex}\end{{gathered}}"
    converter = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True)
    try:
        markup = converter.convert_with_local_state(tex, displaystyle=display)
        root = fromstring(markup.replace("&ApplyFunction;", _FUNCTION_APPLICATION))
    except (LatexError, ParseError):
        return None
    level = [root]
    for _ in range(_DEEPEST):
        level = [child for element in level for child in element]
    return root if not level and "".join(root.itertext()).strip() else None


@lru_cache(maxsize=512)
def as_unicode(tex: str) -> str | None:
    """None if the formula is not simple enough."""
    if len(tex) > _LONGEST_LINE or (root := mathml(tex, display=False)) is None:
        return None
    try:
        return _row(root) or None
    except _NotSimple:
        return None


def _flattened(element: "Element") -> Iterator["Element"]:
    if element.tag in ("math", "mrow") or element.get("notation") == "box":
        for child in element:
            yield from _flattened(child)
    elif element.tag != "mspace" or element.get("width", "-")[0] != "-":
        yield element


def _row(row: "Element") -> str:
    elements = list(_flattened(row))
    terms = [element for element in elements if element.tag != "mspace"]
    parts, index = [], 0
    for element in elements:
        if element.tag == "mspace":
            parts.append(" ")
            continue
        before = terms[index - 1] if index else None
        after = terms[index + 1] if index + 1 < len(terms) else None
        parts.append(_term(element, before, after))
        index += 1
    return " ".join("".join(parts).split())


def _term(element: "Element", before: "Element | None", after: "Element | None") -> str:
    tag = element.tag
    if tag in ("mi", "mn", "mtext"):
        return "".join(element.itertext())
    if tag == "mo":
        return _operator(element, before, after)
    if tag in _SCRIPTS:
        return _scripted(element)
    if tag == "mover" and element[1].text in _ACCENTS and len(letter := _row(element[0])) == 1:
        return unicodedata.normalize("NFC", letter + _ACCENTS[element[1].text])
    if tag == "msqrt" and len(element) == 1:
        inside = _row(element[0])
        return f"√{inside}" if (len(inside) == 1 or inside.isdecimal()) and _separates(after, "(") else f"√({inside})"
    # A number before a fraction may be a factor or the whole part of a mixed number.
    if tag == "mfrac" and "linethickness" not in element.attrib and (before is None or before.tag != "mn"):
        fraction = f"{_operand(element[0])}/{_operand(element[1])}"
        return fraction if _separates(before, ")") and _separates(after, "(") else f"({fraction})"
    raise _NotSimple


def _operator(element: "Element", before: "Element | None", after: "Element | None") -> str:
    sign = element.text or ""
    if sign == _FUNCTION_APPLICATION:
        return "" if after is None or after.text == "(" else " "
    if sign in ",;" and element.get("rspace") != "0":
        return f"{sign} "
    is_prefix = sign in "+−±" and (before is None or (before.tag == "mo" and before.text not in tuple(")]}|!")))
    return sign if is_prefix or sign in _UNSPACED_OPERATORS else f" {sign} "


def _scripted(element: "Element") -> str:
    base, *scripts = element
    text = _row(base)
    stacked = any(part.tag in ("mfrac", "msqrt", *_SCRIPTS) for part in _flattened(base))
    if (stacked and not text.endswith(")")) or base.tag in ("mfrac", "msqrt"):
        raise _NotSimple
    for script, small in zip(scripts, _SCRIPTS[element.tag], strict=True):
        characters = _row(script).replace(" ", "")
        if not all(character in small for character in characters):
            raise _NotSimple
        text += "".join(small[character] for character in characters)
    return f"{text} " if text[:1] in ("∑", "∏", "∫") else text


def _operand(element: "Element") -> str:
    text = _row(element)
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _separates(neighbour: "Element | None", but_not: str) -> bool:
    return neighbour is None or (neighbour.text in _SEPARATORS and neighbour.text != but_not)

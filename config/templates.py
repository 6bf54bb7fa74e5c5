"""Fills a hook's template with a JSON body, in such a way that the body stays data.

In a text, a value cannot become Markdown. In a prompt, a value stands in quotes on one line, so that it cannot pose as
part of the instructions. A value is never itself read as a template.
"""

import json
import re
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

from jinja2 import ChainableUndefined, Template, TemplateError, TemplateSyntaxError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MARKUP = re.compile(
    r"""(?P<address> \bhttps?://\S*[^\s).,;:!?'"] )
      | [\\`*\[\]<>~|$]
      | (?<![^\W_])_ | _(?![^\W_])  # an underscore, unless it is inside a word
      | &(?=\#?\w+;)  # an ampersand that begins a character reference
      | ^[#+=-] | ^\d{1,9} [.)] (?![^ ])  # what begins a heading, a rule or a list""",
    re.VERBOSE,
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]")
"""No chat shows these. If they were dropped only after the escaping, their neighbours could join into markup."""
_LONGEST_SPAN = 500
"""The gateway reads a long line in parts, so longer inline code, or a longer fence, might not hold."""
_LINE_BREAKS = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
"""Those that `json` leaves as they are."""
_WRONG_VALUE = (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError)


class NotFilled(Exception):
    """The message says why, and quotes nothing of the body."""


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A body's key comes before a method of the same name, such as `items` or `values`."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class _Markdown(str):
    """It needs no escaping."""


def check_template(source: str) -> None:
    try:
        _template(source, False)
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None


def fill(source: str, body: Any, *, as_prompt: bool, max_chars: int, event: str = "") -> str:
    variables = (body if isinstance(body, dict) else {}) | {"body": body} | ({"event": event} if event else {})
    parts, size = [], 0
    try:
        for part in _template(source, as_prompt).generate(variables):
            parts.append(part)
            if (size := size + len(part)) > max_chars:
                raise NotFilled(f"it gives more than {max_chars:,} characters")
    except _WRONG_VALUE as error:
        raise NotFilled(f"a value is not of the kind that the template expects ({type(error).__name__})") from None
    # JSON may hold half of a surrogate pair, which no platform takes.
    return "".join(parts).strip().encode(errors="replace").decode()


@lru_cache(maxsize=256)
def _template(source: str, as_prompt: bool) -> Template:
    return _environment(as_prompt).from_string(source)


@cache
def _environment(as_prompt: bool) -> _Environment:
    finalize = _quoted if as_prompt else _escaped
    environment = _Environment(undefined=ChainableUndefined, finalize=finalize, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"code": _code, "markdown": lambda value: _Markdown(_as_text(value))}
    environment.filters["tojson"] = _json
    return environment


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(None if isinstance(value, Undefined) else value, ensure_ascii=False, indent=indent, default=list)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, Undefined):
        return ""
    return value if isinstance(value, str) else _json(value)


def _quoted(value: Any) -> str:
    return value if isinstance(value, _Markdown) else _json(value).translate(_LINE_BREAKS)


def _escaped(value: Any) -> str:
    return value if isinstance(value, _Markdown) else _MARKUP.sub(_inert, " ".join(_visible(value).split()))


def _visible(value: Any) -> str:
    return _CONTROL.sub("", _as_text(value))


def _inert(found: re.Match[str]) -> str:
    if found["address"]:
        return quote(found["address"], safe="/?=&%#:+,@;!", errors="replace")
    # A backslash would not do, because the gateway also reads backslashes as parts of paths and formulas.
    return f"{found[0][:-1]}&#{ord(found[0][-1])};"


def _code(value: Any) -> _Markdown:
    """Inline code for a short line, and otherwise a block. The fence is longer than any run of backticks inside."""
    text = _visible(value).strip("\r\n").replace("`" * _LONGEST_SPAN, "`" * _LONGEST_SPAN + "\u200b")
    longest = max(map(len, re.findall("`+", text)), default=0)
    if "\n" in text or "\r" in text or len(text) > _LONGEST_SPAN:
        fence = "`" * max(3, longest + 1)
        return _Markdown(f"\n{fence}\n{text}\n{fence}\n")
    fence = "`" * (longest + 1)
    return _Markdown(f"{fence} {text} {fence}" if text.strip() else "")

"""Inline Markdown to spans of marked text."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from channels.markup.pieces import BOLD, CODE, ITALIC, STRIKE, Span, Spans, address_note, clean, link_of, merged

URL_TAIL = r"://[^\s<>`\[\]*\\|\0]*[^\s<>`\[\]*\\|\0_~.,:;!?'\"()]"
"""A bare URL from its colon on, without the punctuation that may follow it."""

_LONGEST_LINK = 1000
_URL_TAIL = re.compile(URL_TAIL)
_MARKUP = re.compile(r"[*_`\\<&]|~~|\]\(|[ \t]\n")
_LABEL = re.compile(r"\[(?:[^\[\]\\`]|\\.|`[^`]*`|`|\[[^\[\]]*\])*+\]\(", re.S)
_MARKS = {"strong": BOLD, "em": ITALIC, "s": STRIKE}


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Keep a bare URL whole, and pass over a bracket that starts no link: the parser is slow to find that out."""
    end = state.pos
    if state.src[end] == "[" and not _LABEL.match(state.src, end):
        end += 1
    elif url := _URL_TAIL.match(state.src, end, state.posMax):
        end = url.end()
    else:
        return False
    if not silent:
        state.pending += state.src[state.pos : end]
    state.pos = end
    return True


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # Each dialect decides what may be a link; the rest is shown as text.


_PARSER = _Parser("commonmark", {"html": False}).enable("strikethrough").disable(["html_inline", "fragments_join"])
_PARSER.inline.ruler.after("text", "verbatim", _verbatim)


def parse_inline(source: str, linkable: re.Pattern[str]) -> Spans:
    if not _MARKUP.search(source):
        return (Span(source),) if source else ()
    return merged(_spans(iter(_PARSER.inline.parse(source, _PARSER, {}, [])), (), linkable))


def _spans(tokens: Iterator[Token], marks: tuple[str, ...], linkable: re.Pattern[str]) -> Iterator[Span]:
    outer: list[tuple[str, ...]] = []
    for token in tokens:
        if token.type == "link_close":
            return
        if token.type in ("link_open", "image"):
            label = iter(token.children or ()) if token.type == "image" else tokens
            yield from _link(token, list(_spans(label, (), linkable)), marks, linkable)
        elif token.nesting > 0:
            outer.append(marks)
            marks = _with(marks, [_MARKS[token.tag]])
        elif token.nesting < 0:
            marks = outer.pop()
        elif token.type == "code_inline":
            yield Span(token.content, (*marks, CODE))
        elif token.tag == "br":
            yield Span("\n", marks)
        else:
            yield Span(clean(token.content) if token.info == "entity" else token.content, marks)


def _link(token: Token, label: list[Span], marks: tuple[str, ...], linkable: re.Pattern[str]) -> Iterator[Span]:
    address = str(token.attrs.get("href") or token.attrs.get("src") or "")
    text = "".join(span.text for span in label)
    if not text.strip():
        label, text = [Span(address)], address
    # Links do not nest, so around an image's link the outer address is spelled out.
    live = linkable.match(address) and len(address) <= _LONGEST_LINK and not any(link_of(span.marks) for span in label)
    for span in label:
        yield Span(clean(span.text), _with((*marks, address) if live else marks, span.marks))
    if not live:
        yield Span(address_note(text, clean(_PARSER.normalizeLinkText(address))), marks)
    if title := token.attrs.get("title"):
        yield Span(f" ({clean(str(title))})", marks)


def _with(marks: tuple[str, ...], more: Sequence[str]) -> tuple[str, ...]:
    return (*marks, *(mark for mark in more if mark not in marks))

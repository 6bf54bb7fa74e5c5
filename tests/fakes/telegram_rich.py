"""The HTML of a rich message, read by the Bot API's rules for it."""

import re
from html.parser import HTMLParser

INLINE = {"a", "b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "code", "mark", "sub", "sup", "tg-math"}
BLOCKS = {"p", "pre", "blockquote", "ul", "ol", "li", "table", "tr", "details", "tg-math-block", "hr"}
BLOCKS |= {f"h{level}" for level in range(1, 7)}
PARENTS = {"li": ("ul", "ol"), "tr": ("table",), "th": ("tr",), "td": ("tr",), "summary": ("details",)}
UNKNOWN_ENTITY = re.compile(r"&(?!#\w+;|(?:lt|gt|amp|quot|apos|nbsp|hellip|mdash|ndash|[lr][sd]quo);)")


def blocks_of(text):
    """A message's `text` as the blocks in which Telegram shows it back. Only paragraphs and tables are told apart."""
    return [
        {"type": "table", "cells": [[{"text": cell} for cell in line.split("\t")]]}
        if "\t" in line
        else {"type": "paragraph", "text": line}
        for line in text.splitlines()
    ]


class RichHtml(HTMLParser):
    """`text` is what a person reads. `faults` lists the reasons that Telegram would have to refuse it."""

    def __init__(self, source):
        super().__init__()
        self.text, self.faults, self._open = "", [], []
        self._blocks = self._columns = 0
        self.feed(source)
        self.close()
        self._require(not self._open and not UNKNOWN_ENTITY.search(source), "can't parse rich message")
        self._require(self.text.strip(), "rich message must be non-empty")
        self._require(len(self.text) <= 32_768 and self._blocks <= 500, "RICH_MESSAGE_TOO_LONG")

    def handle_starttag(self, tag, attrs):
        self._require(tag in {*INLINE, *BLOCKS, *PARENTS, "br"}, f"unsupported tag {tag}")
        self._require(tag not in PARENTS or (self._open and self._open[-1] in PARENTS[tag]), f"misplaced tag {tag}")
        self._require(tag not in BLOCKS or not {"td", "th", "p"} & set(self._open), f"misplaced tag {tag}")
        self._blocks += tag in BLOCKS
        self._columns = 0 if tag == "tr" else self._columns + (tag in ("td", "th"))
        self._open += [tag] * (tag not in ("br", "hr"))
        self._require(self._columns <= 20 and len(self._open) <= 16, "RICH_MESSAGE_INVALID")
        if tag not in INLINE and self.text[-1:].strip():
            self.text += "\t" if tag in ("td", "th") else "\n"

    def handle_endtag(self, tag):
        self._require(self._open and self._open.pop() == tag, f"unexpected end tag {tag}")

    def handle_data(self, data):
        self.text += data

    def _require(self, condition, fault):
        if not condition:
            self.faults.append(fault)

"""Puts a page into the browser's language.

A page marks each sentence as `{{Sentence}}`. Its scripts mark theirs as `tr("Sentence")`, and get the translations from
the page's `{{sentences}}`.
"""

import html
import json
import re
from collections.abc import Callable, Iterable

from config.language import current_language, tr

IN_PAGE = re.compile(r"\{\{(?!(?:lang|sentences)\}\})(.+?)\}\}")
IN_SCRIPT = re.compile(r'\btr\("([^"]+)"')
MAX_ACCEPTED = 20


def accepted_languages(header: str) -> list[str]:
    """The tags of an `Accept-Language` header. Browsers list them in the order of preference."""
    return [entry.partition(";")[0] for entry in header.split(",")[:MAX_ACCEPTED]]


def translated_page(page: str, scripts: Callable[[], Iterable[str]]) -> str:
    language = current_language()

    def filled(mark: re.Match[str]) -> str:
        if mark[1] == "lang":
            return html.escape(language.code)
        if mark[1] == "sentences":
            used = (text for script in scripts() for text in IN_SCRIPT.findall(script))
            wordings = {text: wording for text in used if (wording := language.wording(text))}
            # No wording may close the element that holds them.
            return json.dumps(wordings).replace("<", "\\u003c")
        return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(tr(mark[1])))

    return re.sub(r"\{\{(.+?)\}\}", filled, page)

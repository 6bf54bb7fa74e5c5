"""The pages, scripts and style sheets, in the browser's language. The chat's own are in its platform's folder.

A page marks each sentence as `{{Sentence}}`. Its scripts mark theirs as `tr("Sentence")`, and get the translations from
the page's `{{sentences}}`.
"""

import html
import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from aiohttp import web

from config.language import current_language, tr

MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
IN_PAGE = re.compile(r"\{\{(?!(?:lang|sentences)\}\})(.+?)\}\}")
IN_SCRIPT = re.compile(r'\btr\("([^"]+)"')
MAX_ACCEPTED = 20


def asset(name: str, *, status: int = 200, changes: dict[str, str] | None = None) -> web.Response:
    """`changes` replaces pieces of its text with markup of our own."""
    if name not in _index():
        return web.Response(status=404, text="There is no such asset.")
    text = translated_page(_text(name), _scripts) if name.endswith(".html") else _text(name)
    for old, new in (changes or {}).items():
        text = text.replace(old, new)
    return web.Response(status=status, text=text, content_type=MEDIA_TYPES[name.rpartition(".")[2]])


@cache
def _index() -> dict[str, Traversable]:
    folders = (files(package).joinpath("static") for package in ("gateway.http", "channels.web"))
    return {file.name: file for folder in folders for file in folder.iterdir()}


def _scripts() -> list[str]:
    return [_text(name) for name in _index() if name.endswith(".js")]


@cache
def _text(name: str) -> str:
    return _index()[name].read_text("utf-8")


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

"""The pages, scripts and style sheets. The chat's own are in its platform's folder."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from aiohttp import web

from gateway.http.translation import translated_page

MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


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

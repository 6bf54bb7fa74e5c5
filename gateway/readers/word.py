"""Reads a Word document by way of HTML, with its tables, notes and comments."""

import re
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

import mammoth

from config.language import tr
from gateway.readers.excerpt import excerpt, left_out
from gateway.readers.pictures import pictures_in
from gateway.readers.reading import Reading, Request
from gateway.tools.readable import readable

_STYLE_MAP = "comment-reference => sup\np[style-name='Title'] => h1:fresh"
"""Mammoth drops comments unless they are given a tag."""


def read(request: Request) -> Reading:
    with ZipFile(BytesIO(request.file.content)) as archive:
        names = archive.namelist()
        path = next(name for name in names if re.fullmatch(r"word/document\d*\.xml", name))
        document = ElementTree.fromstring(archive.read(path))
        length = len(_text(document))
        # Mammoth takes seconds and hundreds of megabytes for a book, so it gets little more than can be used.
        is_trimmed = _trim(document.findall("{*}body")[0], round(1.5 * request.max_chars)) < 0
        html = _as_html(archive, path, document)
        margins = [_margin(archive.read(name)) for name in names if re.fullmatch(r"word/(head|foot)er\d*\.xml", name)]
    body = readable(html, "")
    text = "\n".join([*(f"[Header or footer: {margin}]" for margin in dict.fromkeys(margins) if margin), body])
    reading = excerpt(request, [(text, tr("of about {total:,}", total=max(length, len(text))))])
    if is_trimmed and not reading.notes:
        reading = replace(
            reading, notes=(tr("{name} is too long: only its beginning was read.", name=request.file.name),)
        )
    images = () if body else pictures_in(request, "word/media/")
    missing = left_out(
        request,
        picture=max(0, html.count("<img") - len(images)),
        chart=len(document.findall(".//{*}chart")),
        diagram=len(document.findall(".//{*}relIds")),
        equation=len(document.findall(".//{*}oMath")),
    )
    return replace(reading, images=images, notes=reading.notes + missing)


def _trim(parent: Element, allowance: int) -> int:
    """Removes the paragraphs and table rows that come after so many characters. Gives what is left of the allowance."""
    for index, child in enumerate(parent):
        if allowance < 0:
            del parent[index:]
            break
        allowance = _trim(child, allowance) if child.tag.endswith("}tbl") else allowance - len(_text(child))
    return allowance


def _as_html(archive: ZipFile, path: str, document: Element) -> str:
    """Mammoth takes only a whole file, so one is packed from the trimmed document and the other XML parts."""
    packed = BytesIO()
    with ZipFile(packed, "w") as copy:
        copy.writestr(path, ElementTree.tostring(document))
        for name in archive.namelist():
            if name != path and name.endswith((".xml", ".rels")):
                copy.writestr(name, archive.read(name))
    no_picture = mammoth.images.img_element(lambda image: {})
    result = mammoth.convert_to_html(
        packed, style_map=_STYLE_MAP, include_embedded_style_map=False, convert_image=no_picture
    )
    return str(result.value)


def _margin(xml: bytes) -> str:
    return " ".join(filter(None, map(_text, ElementTree.fromstring(xml).iterfind(".//{*}p"))))


def _text(element: Element) -> str:
    return "".join(run.text or "" for run in element.iterfind(".//{*}t"))

"""Reads a Word document by way of HTML, with its tables, notes and comments."""

import re
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

import mammoth

from gateway.tools.readable import readable
from gateway.turn.readers.excerpt import excerpt, left_out
from gateway.turn.readers.pictures import pictures_in
from gateway.turn.readers.reading import Reading, Request

_STYLE_MAP = "comment-reference => sup\np[style-name='Title'] => h1:fresh"
"""Mammoth drops comments unless they are given a tag."""


def read(request: Request) -> Reading:
    html = mammoth.convert_to_html(
        BytesIO(request.file.content),
        style_map=_STYLE_MAP,
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    ).value
    body, pictures = readable(html, ""), html.count("<img")
    with ZipFile(BytesIO(request.file.content)) as archive:
        names = archive.namelist()
        margins = [_margin(archive.read(name)) for name in names if re.fullmatch(r"word/(head|foot)er\d*\.xml", name)]
        document = b"".join(archive.read(name) for name in names if re.fullmatch(r"word/document\d*\.xml", name))
    text = "\n".join([*(f"[Header or footer: {margin}]" for margin in dict.fromkeys(margins) if margin), body])
    reading = excerpt(request, [(text, f"of {len(text):,}")])
    images = () if body else pictures_in(request, "word/media/")
    missing = left_out(
        request,
        picture=max(0, pictures - len(images)),
        chart=document.count(b"<c:chart "),
        diagram=document.count(b"<dgm:relIds "),
        equation=len(re.findall(rb"<m:oMath[ >]", document)),
    )
    return replace(reading, images=images, notes=reading.notes + missing)


def _margin(xml: bytes) -> str:
    paragraphs = ElementTree.fromstring(xml).iterfind(".//{*}p")
    texts = ("".join(run.text or "" for run in paragraph.iterfind(".//{*}t")) for paragraph in paragraphs)
    return " ".join(filter(None, texts))

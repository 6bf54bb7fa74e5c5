"""Prepares a PowerPoint file: the number of each slide, what is hidden or raised, its comments and its charts."""

from contextlib import suppress

from gateway.readers.office.package import (
    HIDDEN,
    HIDDEN_SLIDE,
    LOWERED,
    PLAIN,
    RAISED,
    Element,
    Package,
    Prepared,
    comment,
    is_on,
    kin,
    link_id,
    nested,
    text_of,
)
from gateway.readers.reading import ReadRequest

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_MAX_POINTS = 10_000


def prepare(request: ReadRequest) -> Prepared:
    package = Package(request.file.content)
    prepared = Prepared()
    main = package.main("ppt/presentation.xml")
    paths = package.links(main, "slide")
    authors = {
        author.get("id"): author.get("name", "")
        for name in package.linked(main, "commentAuthors", "authors")
        for author in package.xml(name)
    }
    margins: dict[str, None] = {}
    templates: dict[str, None] = {}
    for number, entry in enumerate(package.xml(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        name = paths.get(link_id(entry), "")
        slide = package.xml(name)
        shapes = slide.find("{*}cSld/{*}spTree")
        if shapes is None:
            prepared.unread["slide"] += 1
            continue
        _mark_runs(shapes)
        margins |= dict.fromkeys(text_of(shape) for shape in shapes.iterfind("{*}sp") if _is_margin(shape))
        templates |= dict.fromkeys(package.linked(name, "slideLayout"))
        is_shown = is_on(slide.get("show", "1"))
        shapes.insert(0, _text_box(shapes, [f"[Slide {number}]", *([] if is_shown else [HIDDEN_SLIDE])]))
        comments = [
            comment(each.findtext("{*}text") or text_of(each.find("{*}txBody")), authors.get(each.get("authorId"), ""))
            for part in package.linked(name, "comments")
            for each in package.xml(part).iter("{*}cm", "{*}reply")
            if each.findtext("{*}text") or each.find("{*}txBody") is not None
        ]
        shapes.append(_text_box(shapes, comments))
        prepared.unread["drawing"] += shapes.find(".//{*}cxnSp") is not None
        prepared.unread["file"] += len(package.linked(name, "video", "audio"))
        prepare_charts(package, name, prepared)
        package.write(name, slide)
    templates |= dict.fromkeys(master for layout in templates for master in package.linked(layout, "slideMaster"))
    for name in templates:
        # A template's placeholders hold prompts that no slide shows. Its other text is on every slide that uses it.
        shown = (shape for shape in package.xml(name).iter("{*}sp") if shape.find(".//{*}ph") is None)
        margins |= dict.fromkeys(map(text_of, shown))
    prepared.preface = [f"[Header or footer: {margin}]" for margin in margins if margin]
    prepared.content = package.packed()
    return prepared


def prepare_charts(package: Package, owner: str, prepared: Prepared) -> None:
    """anydoc gives a chart's numbers as a table, but only by categories, and it closes up the gaps in a series."""
    prepared.unread["chart"] += len(package.linked(owner, "chartEx"))
    for name in package.linked(owner, "chart"):
        chart = package.xml(name)
        prepared.unread["chart"] += chart.find(".//{*}cat") is None
        for count in chart.findall(".//{*}ptCount"):
            cache = count.getparent()
            points = {point.get("idx"): point for point in cache.findall("{*}pt")}
            for index in range(min(int(count.get("val", 0)), _MAX_POINTS) if points else 0):
                gap = kin(cache, "pt")
                gap.append(kin(cache, "v"))
                cache.append(points.get(str(index), gap))
        for value in chart.iterfind(".//{*}numCache/{*}pt/{*}v"):
            # Office shows 15 digits, and stores 4.4 as 4.4000000000000004.
            with suppress(ValueError):
                value.text = f"{float(value.text or ''):.15g}"
        package.write(name, chart)


def _is_margin(shape: Element) -> bool:
    return any(placeholder.get("type") in ("ftr", "dt") for placeholder in shape.iter("{*}ph"))


def _mark_runs(shapes: Element) -> None:
    hidden = {
        run
        for about in shapes.iter("{*}cNvPr")
        if is_on(about.get("hidden"))
        for run in about.getparent().getparent().iter("{*}r")
    }
    for run in shapes.iter("{*}r"):
        text = run.find("{*}t")
        if text is not None and (text.text or "").strip():
            baseline = next((each.get("baseline", "0") for each in run.iterfind("{*}rPr")), "0")
            position = PLAIN if not baseline.strip("0%") else LOWERED if baseline.startswith("-") else RAISED
            before, after = nested(HIDDEN if run in hidden else PLAIN, position)
            text.text = before + text.text + after


def _text_box(shapes: Element, lines: list[str]) -> Element:
    shape = kin(shapes, "sp")
    shape.append(body := kin(shapes, "txBody"))
    for line in lines:
        body.append(paragraph := body.makeelement(f"{_DRAWING}p"))
        paragraph.append(run := kin(paragraph, "r"))
        run.append(kin(run, "t", line))
    return shape

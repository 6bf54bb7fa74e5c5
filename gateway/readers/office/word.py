"""Prepares a Word file: its numbering, tracked, hidden and raised text, symbols, comments, headers and footers."""

from collections.abc import Callable
from itertools import groupby

from gateway.readers.office.numbering import Numbering
from gateway.readers.office.package import (
    DELETED,
    HIDDEN,
    INSERTED,
    LOWERED,
    PLAIN,
    RAISED,
    Element,
    Marks,
    Package,
    Prepared,
    attribute,
    comment,
    is_on,
    kin,
    link_id,
    local,
    nested,
    text_of,
)
from gateway.readers.office.slides import prepare_charts
from gateway.readers.reading import ReadRequest

MAX_ELEMENTS = 200_000
"""Of XML. Many more would not fit in a worker's memory."""
_CHANGES = {"del": DELETED, "moveFrom": DELETED, "ins": INSERTED, "moveTo": INSERTED}
_SYMBOLS = {
    "Wingdings": dict(zip("opq¨þýxüûàß", "☐☐☐☐☑☒☒✓✗→←", strict=True)),
    "Wingdings 2": dict(zip("£*RSTQPO", "☐☐☑☒☒☒✓✗", strict=True)),
    "Symbol": dict(zip("abgdelmpsDSW£³±´¸¹»°®¬·-", "αβγδελμπσΔΣΩ≤≥±×÷≠≈°→←•-", strict=True)),
}
"""These fonts draw a sign in the place of a letter."""
_MAX_STYLE_DEPTH = 20


def prepare(request: ReadRequest) -> Prepared:
    package = Package(request.file.content)
    prepared = Prepared()
    main = package.main("word/document.xml")
    styles = {
        attribute(style, "styleId"): style
        for name in package.linked(main, "styles")
        for style in package.xml(name).iterfind("{*}style")
    }
    comments = {
        attribute(each, "id"): comment(text_of(each), attribute(each, "author"))
        for name in package.linked(main, "comments")
        for each in package.xml(name).iterfind("{*}comment")
    }
    numbering = package.xml(next(iter(package.linked(main, "numbering")), ""))
    for name in package.linked(main, "numbering"):
        package.write(name, numbering.makeelement(numbering.tag))
    for name in (main, *package.linked(main, "footnotes", "endnotes")):
        root = package.xml(name)
        for body in root.iterfind("{*}body"):
            prepared.preface = _margins(package, main, body)
            is_too_long = _trim(body, 2 * request.max_chars, _count_chars) < 0
            prepared.is_cut = _trim(body, MAX_ELEMENTS, _count_elements) < 0 or is_too_long
        _spell_out(root, comments)
        _mark_runs(root, styles)
        _mark_changes(root)
        _number(root, Numbering(numbering), styles)
        prepared.unread["drawing"] += sum(map(_has_shapes, root.iter("{*}drawing", "{*}pict")))
        prepared.unread["file"] += len(root.findall(".//{*}altChunk") + root.findall(".//{*}subDoc"))
        package.write(name, root)
    prepare_charts(package, main, prepared)
    prepared.content = package.packed()
    return prepared


def _margins(package: Package, main: str, body: Element) -> list[str]:
    """The headers and footers. Word keeps those for the first and the even pages after they are switched off."""
    settings = package.xml(next(iter(package.linked(main, "settings")), ""))
    switches = {"first": body.iter("{*}titlePg"), "even": settings.iter("{*}evenAndOddHeaders")}
    off = {kind for kind, found in switches.items() if not any(is_on(attribute(each, "val", "1")) for each in found)}
    references = body.iter("{*}headerReference", "{*}footerReference")
    used = {link_id(each) for each in references if attribute(each, "type") not in off}
    is_shown: dict[str, bool] = {}
    for link, name in (package.links(main, "header") | package.links(main, "footer")).items():
        text = text_of(package.xml(name))
        is_shown[text] = is_shown.get(text, False) or link in used
    margins = (text if shown else HIDDEN[0] + text + HIDDEN[1] for text, shown in is_shown.items() if text)
    return [f"[Header or footer: {margin}]" for margin in margins]


def _trim(parent: Element, allowance: int, cost: Callable[[Element], int]) -> int:
    """Removes the paragraphs and table rows past an allowance. What is left of it is negative if any were removed."""
    for index, child in enumerate(parent):
        if allowance <= 0 and local(child) != "sectPr":
            del parent[index:]
            return -1
        if local(child) == "tbl":
            allowance = _trim(child, allowance, cost)
        elif allowance > 0:
            allowance = max(0, allowance - cost(child))
    return allowance


def _count_chars(element: Element) -> int:
    return sum(len(each.text or "") for each in element.iter("{*}t"))


def _count_elements(element: Element) -> int:
    return sum(1 for _ in element.iter())


def _spell_out(root: Element, comments: dict[str, str]) -> None:
    """Turns into text what a run shows by other means."""
    for element in list(root.iter("{*}sym", "{*}noBreakHyphen", "{*}commentReference", "{*}delText", "{*}ruby")):
        match local(element):
            case "sym":
                letter = chr(int(attribute(element, "char", "0"), 16) & 0xFF)
                text = _SYMBOLS.get(attribute(element, "font"), {}).get(letter, "[symbol]")
            case "noBreakHyphen":
                text = "-"
            case "commentReference":
                text = " " + comments.get(attribute(element, "id"), "")
            case "ruby":
                base, reading = ("".join(map(text_of, element.iterfind(tag))) for tag in ("{*}rubyBase", "{*}rt"))
                text = f"{base}({reading})" if reading else base
            case _:
                text = element.text
        element.getparent().replace(element, kin(element, "t", text))
    for tab in root.findall(".//{*}r/{*}tab"):
        tab.getparent().replace(tab, kin(tab, "t", "    "))
    for box in root.findall(".//{*}ffData/{*}checkBox"):
        state = next((each for name in ("checked", "default") for each in box.iterfind(f"{{*}}{name}")), None)
        is_ticked = state is not None and is_on(attribute(state, "val", "1"))
        field = box.getparent().getparent()
        field.addprevious(kin(field, "t", "☒" if is_ticked else "☐"))
        box.getparent().remove(box)


def _number(root: Element, numbering: Numbering, styles: dict[str, Element]) -> None:
    for paragraph in root.iter("{*}p"):
        own = paragraph.find("{*}pPr")
        if own is None or next(paragraph.iterancestors("{*}Fallback"), None) is not None:
            continue
        style_id = attribute(own.find("{*}pStyle"), "val")
        chain = [own, *_properties(style_id, styles, "pPr")]
        list_id, depth = (
            next((attribute(found, "val") for each in chain for found in each.iterfind(f"{{*}}numPr/{{*}}{name}")), "")
            for name in ("numId", "ilvl")
        )
        if label := numbering.label(list_id, depth, style_id):
            own.addnext(run := kin(paragraph, "r"))
            run.append(kin(run, "t", label))


def _mark_runs(root: Element, styles: dict[str, Element]) -> None:
    for paragraph in root.iter("{*}p"):
        runs = [
            run
            for run in paragraph.iter("{*}r")
            if run.find("{*}t") is not None and next(run.iterancestors("{*}p")) is paragraph
        ]
        inherited = _properties(attribute(paragraph.find("{*}pPr/{*}pStyle"), "val"), styles)
        # The runs of an equation have marks of their own.
        shown = [(_marks(run, inherited, styles), run) for run in runs if run.prefix == paragraph.prefix]
        for marks, group in groupby(shown, key=lambda pair: pair[0]):
            texts = [text for _, run in group for text in run.iterfind("{*}t")]
            if marks != PLAIN and any((text.text or "").strip() for text in texts):
                texts[0].text = marks[0] + (texts[0].text or "")
                texts[-1].text = (texts[-1].text or "") + marks[1]


def _properties(style_id: str, styles: dict[str, Element], kind: str = "rPr") -> list[Element]:
    """The run or paragraph properties of a style and of those that it is based on, nearest first."""
    found: list[Element] = []
    for _ in range(_MAX_STYLE_DEPTH):
        if style_id not in styles:
            break
        found += styles[style_id].iterfind(f"{{*}}{kind}")
        style_id = attribute(styles[style_id].find("{*}basedOn"), "val")
    return found


def _marks(run: Element, inherited: list[Element], styles: dict[str, Element]) -> Marks:
    own = run.findall("{*}rPr") + _properties(attribute(run.find("{*}rPr/{*}rStyle"), "val"), styles)
    values = {
        local(each): attribute(each, "val", "1")
        for properties in reversed(own + inherited)
        for each in properties.iterchildren("{*}vanish", "{*}vertAlign")
    }
    position = {"superscript": RAISED, "subscript": LOWERED}.get(values.get("vertAlign", ""), PLAIN)
    return nested(HIDDEN if is_on(values.get("vanish")) else PLAIN, position)


def _mark_changes(root: Element) -> None:
    for change in list(root.iter(*(f"{{*}}{name}" for name in _CHANGES))):
        if texts := [text for text in change.iter("{*}t") if text.text]:
            before, after = _CHANGES[local(change)]
            texts[0].text = before + texts[0].text
            texts[-1].text += after
            # anydoc reads what was inserted, and skips what was deleted.
            change.tag = kin(change, "ins").tag


def _has_shapes(drawing: Element) -> bool:
    """Whether it has more than one picture or text box, such as the arrows of a flow chart."""
    if next(drawing.iterancestors("{*}Fallback"), None) is not None:
        return False
    if next(drawing.iter("{*}wgp", "{*}wpc", "{*}group", "{*}line", "{*}textpath"), None) is not None:
        return True
    return any(shape.find("{*}txbx") is None for shape in drawing.iter("{*}wsp"))

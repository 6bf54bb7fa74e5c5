"""Prepares an OpenDocument text, spreadsheet or presentation, with the same marks as its Office counterpart."""

from copy import deepcopy

from gateway.readers.office.package import (
    DELETED,
    HIDDEN,
    HIDDEN_SLIDE,
    INSERTED,
    LOWERED,
    PLAIN,
    RAISED,
    STRUCK,
    Element,
    Marks,
    Package,
    Prepared,
    Sheet,
    attribute,
    comment,
    kept_columns,
    kin,
    local,
    merged,
    nested,
)
from gateway.readers.reading import ReadRequest, locked

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_MAX_COLUMNS = 16_384
Styles = dict[str, dict[str, str]]
"""Each style's properties, by their names without a namespace."""


def prepare(request: ReadRequest) -> Prepared:
    package = Package(request.file.content)
    if b"encryption-data" in package.read("META-INF/manifest.xml"):
        raise locked(request.file.name)
    prepared = Prepared()
    root = package.xml("content.xml")
    shared = package.xml("styles.xml")
    styles = _styles(shared, root)
    for annotation in list(root.iter("{*}annotation")):
        if annotation.find(f"{_TEXT}p") is not None:
            text = f" {comment(_text_of(annotation), annotation.findtext('{*}creator', ''))}"
            _replace_with_text(annotation, text)
    _mark_changes(root)
    for element in root.iter(f"{_TEXT}span", f"{_TEXT}p", f"{_TEXT}h"):
        _wrap(element, _marks(styles.get(attribute(element, "style-name"), {})))
    for section in root.iterfind(f".//{_TEXT}section[@{_TEXT}display='none']"):
        for paragraph in section.iter(f"{_TEXT}p", f"{_TEXT}h"):
            _wrap(paragraph, HIDDEN)
    for embedded in root.iter(f"{_DRAW}object", f"{_DRAW}object-ole"):
        content = package.read(f"{attribute(embedded, 'href').removeprefix('./').rstrip('/')}/content.xml")
        if b"<math" not in content and not len(embedded):
            prepared.unread["chart" if b"<chart:chart" in content else "file"] += 1
            # The picture beside it is only its preview.
            embedded.getparent()[:] = []
    prepared.unread["drawing"] += next(root.iter(f"{_DRAW}connector", f"{_DRAW}line"), None) is not None
    for number, page in enumerate(root.iterfind(f"{{*}}body/{{*}}presentation/{_DRAW}page"), 1):
        is_hidden = styles.get(attribute(page, "style-name"), {}).get("visibility") == "hidden"
        _number_slide(page, [f"[Slide {number}]", *([HIDDEN_SLIDE] if is_hidden else [])])
    for table in root.iterfind(f"{{*}}body/{{*}}spreadsheet/{_TABLE}table"):
        prepared.unread["picture"] += len(table.findall(f".//{_DRAW}frame[{_DRAW}image]"))
        prepared.sheets.append(_prepare_sheet(table, styles))
    prepared.preface = [f"[Header or footer: {each.text}]" for each in root.iter("{*}footer-decl") if each.text]
    if root.find("{*}body/{*}text") is not None:
        # anydoc would run a shape's hidden description and its paragraphs into the text around it.
        for shape in list(root.iter(f"{_DRAW}rect", f"{_DRAW}ellipse", f"{_DRAW}custom-shape")):
            _replace_with_text(shape, f" [Text box: {text}] " if (text := _text_of(shape)) else "")
        margins = dict.fromkeys(_text_of(each) for each in shared.iterfind(".//{*}master-page/*"))
        prepared.preface = [f"[Header or footer: {margin}]" for margin in margins if margin]
    package.write("content.xml", root)
    prepared.content = package.packed()
    return prepared


def _styles(*roots: Element) -> Styles:
    styles: Styles = {}
    for root in roots:
        for style in root.iterfind("*/{*}style"):
            own = {key.rpartition("}")[2]: value for properties in style for key, value in properties.items()}
            styles[attribute(style, "name")] = styles.get(attribute(style, "parent-style-name"), {}) | own
    return styles


def _marks(style: dict[str, str]) -> Marks:
    height = style.get("text-position", "0").partition(" ")[0]
    position = PLAIN if not height.strip("0%") else LOWERED if height.startswith(("sub", "-")) else RAISED
    return nested(HIDDEN if style.get("display") == "none" else PLAIN, position)


def _text_of(element: Element) -> str:
    return " ".join(" ".join("".join(each.itertext()) for each in element.iter(f"{_TEXT}p", f"{_TEXT}h")).split())


def _wrap(element: Element, marks: Marks) -> None:
    if marks != PLAIN and "".join(element.itertext()).strip():
        element.text = marks[0] + (element.text or "")
        element.append(_new(element, "span", marks[1]))


def _new(near: Element, name: str, text: str) -> Element:
    element = near.makeelement(_TEXT + name)
    element.text = text
    return element


def _replace_with_text(element: Element, text: str) -> None:
    parent = element.getparent()
    if local(parent) in ("p", "h", "span", "a"):
        replacement = _new(element, "span", text)
        replacement.tail = element.tail
        parent.replace(element, replacement)
    elif local(parent) == "page":
        parent.replace(element, shape := element.makeelement(f"{_DRAW}rect"))
        shape.append(_new(element, "p", text.strip()))
    elif local(parent) == "table-cell":
        parent.remove(element)
        parent.append(_new(element, "p", text.strip()))
    else:
        parent.replace(element, _new(element, "p", text.strip()))


def _mark_changes(root: Element) -> None:
    changes = {attribute(region, "id"): region[0] for region in root.iter(f"{_TEXT}changed-region") if len(region)}
    for mark in list(root.iter(f"{_TEXT}change", f"{_TEXT}change-start", f"{_TEXT}change-end")):
        change = changes.get(attribute(mark, "change-id"))
        if change is None or local(change) == "format-change":
            continue
        before, after = DELETED if local(change) == "deletion" else INSERTED
        texts = {"change": before + _text_of(change) + after, "change-start": before, "change-end": after}
        _replace_with_text(mark, texts[local(mark)])


def _number_slide(page: Element, lines: list[str]) -> None:
    # anydoc moves a title to the top of its slide, which would put it before the number.
    for frame in page.iter(f"{_DRAW}frame"):
        for key in [key for key, value in frame.items() if key.endswith("}class") and value == "title"]:
            del frame.attrib[key]
            for paragraph in frame.iter(f"{_TEXT}p"):
                paragraph.tag = f"{_TEXT}h"
                paragraph.set(f"{_TEXT}outline-level", "2")
    page.insert(0, shape := kin(page, "rect"))
    shape.extend(_new(page, "p", line) for line in lines)


def _repeats(element: Element, unit: str) -> int:
    return int(element.attrib.pop(f"{_TABLE}number-{unit}-repeated", 1))


def _is_hidden(line: Element) -> bool:
    return bool(line.attrib.pop(f"{_TABLE}visibility", "visible") != "visible")


def _prepare_sheet(table: Element, styles: Styles) -> Sheet:
    """Writes the table again without its empty rows and columns, as `sheets` does."""
    style = table.attrib.pop(f"{_TABLE}style-name", "")
    sheet = Sheet(attribute(table, "name"), styles.get(style, {}).get("display") == "false")
    for shape in [each for each in table.iterfind(f".//{_DRAW}*") if not each.getparent().tag.startswith(_DRAW)]:
        if text := _text_of(shape):
            sheet.remarks.append(f"[Text box: {text}]")
        shape.getparent().remove(shape)
    hidden: list[bool] = []
    for column in table.iter(f"{_TABLE}table-column"):
        hidden += [_is_hidden(column)] * min(_repeats(column, "columns"), _MAX_COLUMNS)
    rows: list[tuple[str, dict[int, Element]]] = [("0", {})]
    number = 1
    for row in table.iter(f"{_TABLE}table-row"):
        count = _repeats(row, "rows")
        if cells := _filled_cells(row):
            sheet.last_row = number + count - 1
            label = str(number) if count == 1 else f"{number} to {sheet.last_row}, each"
            rows.append((f"{label} (hidden)" if _is_hidden(row) else label, cells))
        number += count
    sheet.columns = kept_columns({column for _, cells in rows for column in cells})
    table[:] = []
    for index, (label, cells) in enumerate(rows):
        table.append(row := kin(table, "table-row"))
        row.append(first := kin(table, "table-cell"))
        first.append(_new(table, "p", label))
        for column in sheet.columns:
            row.append(copy := kin(table, "table-cell"))
            if (cell := cells.get(column)) is None:
                continue
            copy.attrib.update({key: value for key, value in cell.items() if not key.startswith(_TABLE)})
            copy.extend(deepcopy(child) for child in cell)
            line = styles.get(attribute(cell, "style-name"), {}).get("text-line-through-style", "none")
            spans = (int(attribute(cell, f"number-{unit}-spanned", "1")) for unit in ("columns", "rows"))
            sheet.marks[index, column] = nested(
                ("", merged(*spans)),
                HIDDEN if any(hidden[column - 1 : column]) else PLAIN,
                PLAIN if line == "none" else STRUCK,
            )
    return sheet


def _filled_cells(row: Element) -> dict[int, Element]:
    cells: dict[int, Element] = {}
    column = 1
    for cell in row.iterchildren(f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell"):
        count = _repeats(cell, "columns")
        if local(cell) == "table-cell" and (len(cell) or attribute(cell, "value-type")):
            cells |= dict.fromkeys(range(column, min(column + count, _MAX_COLUMNS + 1)), cell)
        column += count
    return cells

"""Prepares an Excel file: its row numbers, what is hidden, merged or struck, its comments, links and text boxes.

Each sheet is written again without its empty rows and columns, and only as far as it can be used. So neither a
distant cell nor a million rows cost much.
"""

import re
from copy import deepcopy

from config.language import tr
from gateway.readers.office.package import (
    HIDDEN,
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
    is_on,
    kept_columns,
    kin,
    link_id,
    local,
    merged,
    nested,
    text_of,
)
from gateway.readers.reading import ReadRequest

MAX_CELLS = 100_000
"""Of a workbook. Many more would not fit in a worker's memory."""
MAX_SKIPPED_ROWS = 50_000
MIN_CELL_CHARS = 4
"""A cell takes at least one character and a separator."""
NO_RESULT = "[formula with no saved result]"
_NOT_XML = re.compile(r"[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]")
Place = tuple[int, int]
"""A row and a column, counted from 1."""


def prepare(request: ReadRequest) -> Prepared:
    package = Package(request.file.content)
    workbook = _Workbook(package, min(MAX_CELLS, request.max_chars // MIN_CELL_CHARS + 1))
    prepared = workbook.prepare()
    if workbook.lacks_results:
        prepared.notes.append(tr("Some formulas in {name} have no saved result.", name=request.file.name))
    if workbook.has_conditional_numbers:
        prepared.notes.append(
            tr("Some numbers in {name} have a conditional format, which was not applied.", name=request.file.name)
        )
    return prepared


def column_name(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return (column_name(before) if before else "") + chr(ord("A") + last)


class _Workbook:
    def __init__(self, package: Package, max_cells: int) -> None:
        self._package = package
        self._room = max_cells
        self._main = package.main("xl/workbook.xml")
        self._prepared = Prepared()
        styles = package.xml(next(iter(package.linked(self._main, "styles")), ""))
        self._struck_styles = _struck_styles(styles)
        self._number_rules = {
            str(index) for index, rule in enumerate(styles.iterfind("{*}dxfs/{*}dxf")) if rule.findall("{*}numFmt")
        }
        self.has_conditional_numbers = False
        self._strings: dict[int, int] = {}
        """For each shared string that is used, its index in the prepared file."""
        self.lacks_results = False

    def prepare(self) -> Prepared:
        root = self._package.xml(self._main)
        paths = self._package.links(self._main, "worksheet")
        for entry in root.findall("{*}sheets/{*}sheet"):
            if (name := paths.get(link_id(entry))) not in self._package.names:
                self._prepared.unread["chart"] += link_id(entry) in self._package.links(self._main, "chartsheet")
                entry.getparent().remove(entry)
                continue
            sheet = Sheet(entry.get("name", ""), entry.attrib.pop("state", "visible") != "visible")
            self._prepare_sheet(str(name), sheet, kin(root, "worksheet"))
            self._prepared.sheets.append(sheet)
        self._package.write(self._main, root)
        for name in self._package.linked(self._main, "sharedStrings"):
            self._prepare_strings(name, kin(root, "sst"))
        self._prepared.content = self._package.packed()
        return self._prepared

    def _prepare_strings(self, name: str, root: Element) -> None:
        used: dict[int, Element] = {}
        for index, string in enumerate(self._package.stream(name, "si")):
            if len(used) == len(self._strings):
                break
            if index in self._strings:
                used[index] = _with_marked_runs(deepcopy(string))
        root.extend(used.get(index, kin(root, "si")) for index in self._strings)
        self._package.write(name, root)

    def _prepare_sheet(self, name: str, sheet: Sheet, root: Element) -> None:
        cells: dict[Place, Element] = {}
        added = self._comments(name) | self._check_boxes(name)
        hidden_rows: set[int] = set()
        hidden_columns: list[range] = []
        links = self._package.links(name, "hyperlink")
        number = 0
        for element in self._package.stream(
            name, "dimension", "col", "row", "mergeCell", "cfRule", "hyperlink", "oddHeader", "oddFooter"
        ):
            first, _, last = element.get("ref", "A1").partition(":")
            match local(element):
                case "dimension":
                    sheet.last_row = _place(last or first)[0]
                case "col" if is_on(element.get("hidden")):
                    hidden_columns.append(range(int(element.get("min")), int(element.get("max")) + 1))
                case "row" if self._room <= 0:
                    # The merges come after the last row, so the rest is passed over and not simply dropped.
                    self._prepared.is_cut |= element.find("{*}c/*") is not None
                    if len(element) and (number := number + 1) > MAX_SKIPPED_ROWS:
                        break
                case "row" if local(element.getparent()) == "sheetData":
                    number = int(element.get("r", number + 1))
                    cells |= self._cells(element, number)
                    if is_on(element.get("hidden")):
                        hidden_rows.add(number)
                case "mergeCell" if (start := _place(first)) in cells:
                    end = _place(last or first)
                    added[start] = merged(end[1] - start[1] + 1, end[0] - start[0] + 1) + added.get(start, "")
                case "hyperlink" if link_id(element) in links and (start := _place(first)) in cells:
                    added[start] = f" ({links[link_id(element)]})" + added.get(start, "")
                case "cfRule":
                    self.has_conditional_numbers |= element.get("dxfId") in self._number_rules
                case "oddHeader" | "oddFooter":
                    if margin := re.sub(r'&("[^"]*"|K[\w+-]{6}|\d+|[A-Z])', " ", element.text or "").split():
                        sheet.remarks.append(f"[Header or footer: {' '.join(margin)}]")
        places = sorted(cells.keys() | added.keys())
        sheet.columns = kept_columns({column for _, column in places})
        letters = {column: column_name(index) for index, column in enumerate(sheet.columns, 2)}
        root.append(data := kin(root, "sheetData"))
        data.append(_labelled_row(root, "0"))
        row_index = number = 0
        for place in places:
            if place[0] != number:
                number = place[0]
                row_index += 1
                data.append(_labelled_row(root, f"{number} (hidden)" if number in hidden_rows else str(number)))
            marks: list[Marks] = [("", added.get(place, ""))]
            if (cell := cells.get(place)) is not None:
                cell.set("r", f"{letters[place[1]]}{row_index + 1}")
                data[-1].append(cell)
                marks += self._marks(cell, any(place[1] in columns for columns in hidden_columns))
            if (mark := nested(*marks)) != PLAIN:
                sheet.marks[row_index, place[1]] = mark
        sheet.last_row = max(sheet.last_row, number)
        self._read_drawings(name, sheet)
        self._package.write(name, root)

    def _cells(self, row: Element, number: int) -> dict[Place, Element]:
        cells = {}
        column = 0
        for cell in row.findall("{*}c"):
            column = _place(cell.get("r"))[1] if cell.get("r") else column + 1
            if len(cell):
                value = cell.find("{*}v")
                if cell.get("t") == "s" and value is not None and value.text:
                    value.text = str(self._strings.setdefault(int(value.text), len(self._strings)))
                for string in cell.iterfind("{*}is"):
                    _with_marked_runs(string)
                cells[number, column] = cell
        self._room -= len(cells)
        return cells

    def _marks(self, cell: Element, is_hidden: bool) -> list[Marks]:
        marks = [HIDDEN if is_hidden else PLAIN, STRUCK if cell.get("s") in self._struck_styles else PLAIN]
        value = cell.findtext("{*}v")
        has_result = value or cell.get("t") == "inlineStr" or (value is not None and cell.get("t") == "str")
        if cell.find("{*}f") is not None and not has_result:
            self.lacks_results = True
            marks.append((NO_RESULT, ""))
        return marks

    def _comments(self, name: str) -> dict[Place, str]:
        return {
            _place(each.get("ref")): f" {comment(' '.join(_unescaped(text_of(each)).split()))}"
            for part in self._package.linked(name, "comments")
            for each in self._package.xml(part).iter("{*}comment")
        }

    def _check_boxes(self, name: str) -> dict[Place, str]:
        """anydoc reads them too, but would put them where their cells were before the empty ones were dropped."""
        boxes: dict[Place, str] = {}
        for part in self._package.linked(name, "vmlDrawing"):
            for box in self._package.xml(part).iterfind(".//{*}ClientData[@ObjectType='Checkbox'][{*}Anchor]"):
                column, _, row = (int(each) + 1 for each in box.findtext("{*}Anchor").split(",")[:3])
                label = " ".join(word for text in box.getparent().iterfind("{*}textbox") for word in text.itertext())
                sign = "☒" if box.findtext("{*}Checked", "0").strip() == "1" else "☐"
                boxes[row, column] = f"{boxes.get((row, column), '')} {sign} {' '.join(label.split())}"
            self._package.write(part, b"<xml/>")
        return boxes

    def _read_drawings(self, name: str, sheet: Sheet) -> None:
        unread = self._prepared.unread
        unread["file"] += len(self._package.linked(name, "oleObject", "package"))
        for part in self._package.linked(name, "drawing"):
            drawing = self._package.xml(part)
            shapes = [shape for shape in drawing.iter("{*}sp") if not shape.findall("*/{*}cNvPr[@hidden='1']")]
            sheet.remarks += [f"[Text box: {text}]" for text in map(text_of, shapes) if text]
            unread["picture"] += len(drawing.findall(".//{*}pic"))
            unread["chart"] += len(self._package.linked(part, "chart", "chartEx"))
            unread["drawing"] += len(drawing.findall(".//{*}relIds")) + (drawing.find(".//{*}cxnSp") is not None)


def _place(reference: str) -> Place:
    column = 0
    for letter in re.sub(r"[^A-Z]", "", reference.upper()):
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(re.sub(r"\D", "", reference) or 1), column


def _labelled_row(root: Element, label: str) -> Element:
    row = kin(root, "row")
    row.append(cell := kin(root, "c"))
    cell.set("t", "str")
    cell.append(kin(root, "v", label))
    return row


def _is_struck(font: Element) -> bool:
    return any(is_on(each.get("val", "1")) for each in font.iterfind("{*}strike"))


def _with_marked_runs(string: Element) -> Element:
    for font in string.iterfind("{*}r/{*}rPr"):
        position = {"superscript": RAISED, "subscript": LOWERED}.get(attribute(font.find("{*}vertAlign"), "val"), PLAIN)
        before, after = nested(STRUCK if _is_struck(font) else PLAIN, position)
        for text in font.itersiblings("{*}t"):
            text.text = before + (text.text or "") + after
    for text in string.iter("{*}t"):
        # anydoc would make a space of a line break, and two numbers would read as one.
        text.text = re.sub(r"\r\n?|\n", "<br>", _unescaped(text.text or ""))
    return string


def _unescaped(text: str) -> str:
    """Excel writes a character that XML would not keep as its code, such as `_x000D_` for a carriage return."""
    units = re.sub(r"_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), text)
    return _NOT_XML.sub(" ", units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _struck_styles(styles: Element) -> set[str]:
    fonts = {str(index) for index, font in enumerate(styles.iterfind("{*}fonts/{*}font")) if _is_struck(font)}
    return {str(index) for index, xf in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if xf.get("fontId") in fonts}

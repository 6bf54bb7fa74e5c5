"""The lines of a PDF page. A PDF has no tables, raised text or reading direction, only characters at positions."""

import ctypes
import math
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as raw

CHAR_WIDTH = 5.0
"""In points. Columns are lined up as if every character were this wide."""
MAX_COLUMN = 250
MAX_CELL_CHARS = 40
"""On a page with a table, a line this short may be the second line of a cell."""
COVERED = "█"
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_ANGLE_SAMPLES = 50
_UNNAMED = "\ufffd"
_RECALLED_LINES = 200
_MAX_GAP_IN_LINES = 20
"""A wider gap lies between a header and a footer, which many files draw before the body."""
Edges = tuple[float, float, float, float]
"""Left, bottom, right and top."""
Cell = tuple[float, str]
"""A left edge and a text."""


@dataclass(frozen=True, slots=True)
class _Box:
    left: float
    right: float
    height: float
    middle: float

    def is_above(self, other: "_Box") -> bool:
        return self._shares_column(other) and self.middle - other.middle > max(self.height, other.height) / 2

    def touches(self, other: "_Box") -> bool:
        return self._shares_column(other) and abs(self.middle - other.middle) <= (self.height + other.height) / 2

    def _shares_column(self, other: "_Box") -> bool:
        return self.left <= other.right and other.left <= self.right


class PageText:
    def __init__(self, page: pdfium.PdfTextPage, edges: Edges, is_covered: Callable[[int], bool] | None) -> None:
        self._page = page
        # Taken one by one, the characters keep the indexes by which their positions are asked.
        self._chars = [
            chr(raw.FPDFText_GetUnicode(page, index) or ord(_UNNAMED)) for index in range(page.count_chars())
        ]
        if is_covered:
            self._chars = [
                COVERED if char.strip() and is_covered(index) else char for index, char in enumerate(self._chars)
            ]
        self._text = "".join(self._chars)
        self._turns = self._quarter_turns()
        self._paper = self._box_of(edges)
        self._x = ctypes.c_double()
        self._y = ctypes.c_double()
        self.is_turned = self._turns != 0
        self.is_right_to_left = bool(re.search(f"[{_RIGHT_TO_LEFT}]", self._text))
        self.has_raised_text = False
        self.is_out_of_order = False
        """Some of its text is drawn over or between what came before it."""
        self.has_misnamed_glyphs = self._has_misnamed_glyphs()
        self._line_boxes: deque[_Box] = deque(maxlen=_RECALLED_LINES)
        self.covered_passages = len(re.findall(f"{COVERED}[{COVERED} ]*", self._text)) if is_covered else 0

    def lines(self) -> list[str]:
        self._mark_raised()
        # PDFium gives a hyphen at the end of a line as a control character, with no line break after it.
        rows = [self._cells(line.start(), line[0]) for line in re.finditer(r"[^\r\n\x02]+\x02?", self._text)]
        rows = [cells for cells in rows if cells]
        margin = min((left for cells in rows for left, _ in cells), default=0)
        has_table = sum(len(cells) > 1 for cells in rows) > 1
        lines = []
        is_after_row = False
        for cells in rows:
            is_placed = len(cells) > 1 or is_after_row or (has_table and len(cells[0][1]) <= MAX_CELL_CHARS)
            line = (_aligned(cells, margin) if is_placed else cells[0][1]).replace("\x02", "-")
            is_after_row = len(cells) > 1
            # A character such as an emoji comes as two UTF-16 code units.
            lines.append(line.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        return lines

    def _quarter_turns(self) -> int:
        """How far most of the text is turned clockwise."""
        indexes = range(0, len(self._chars), len(self._chars) // _ANGLE_SAMPLES + 1)
        angles = (raw.FPDFText_GetCharAngle(self._page, index) for index in indexes if self._chars[index].strip())
        turns = Counter(round(angle / (math.pi / 2)) % 4 for angle in angles if math.isfinite(angle))
        return turns.most_common(1)[0][0] if turns else 0

    def _has_misnamed_glyphs(self) -> bool:
        """A font may give no character for a glyph, or a wrong one. In many journals a minus sign reads as a 2."""
        letters = (letter.start() for letter in re.finditer(r"\w", self._text))
        numbers = (number.start() for number in re.finditer(r"\d\d+", self._text))
        return (
            _UNNAMED in self._text
            or any(raw.FPDFText_HasUnicodeMapError(self._page, index) == 1 for index in letters)
            or any(self._font(index) != self._font(index + 1) for index in numbers)
        )

    def _font(self, index: int) -> bytes:
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(self._page, index, name, len(name), None)
        return name.value

    def _upright(self, x: float, y: float) -> tuple[float, float]:
        return ((x, y), (-y, x), (-x, -y), (y, -x))[self._turns]

    def _box(self, index: int) -> _Box:
        return self._box_of(self._page.get_charbox(index, loose=True))

    def _box_of(self, edges: Edges) -> _Box:
        # A number that is too large for PDFium leaves a character with no place.
        left, bottom, right, top = edges if math.isfinite(sum(edges)) else (0, 0, 0, 0)
        (x1, y1), (x2, y2) = self._upright(left, bottom), self._upright(right, top)
        return _Box(min(x1, x2), max(x1, x2), abs(y2 - y1), (y1 + y2) / 2)

    def _size(self, index: int) -> float:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        return float(raw.FPDFText_GetFontSize(self._page, index) * math.hypot(matrix.c, matrix.d))

    def _mark_raised(self) -> None:
        """Unmarked, ten to the power of six would read as 106. PDFium may also break the line around the six."""
        text = list(self._text)
        previous = -1
        previous_y = 0.0
        is_raised = False
        for index, char in enumerate(self._text):
            if char.isspace():
                continue
            raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
            y = self._upright(self._x.value, self._y.value)[1]
            rise = y - previous_y
            if previous >= 0 and abs(rise) > 0.5:
                size = self._size(previous)
                gap = self._box(index).left - self._box(previous).right
                is_beside = -size < gap and abs(rise) < 0.9 * size
                is_back = is_raised and is_beside and rise < 0
                is_raised = is_beside and gap < 0.5 * size and rise > 0.15 * size and self._size(index) < 0.9 * size
                if is_raised or is_back:
                    text[previous + 1 : index] = " " * (index - previous - 1)
                if is_raised:
                    self._chars[index] = f"^{char}"
                    self.has_raised_text = True
            previous = index
            previous_y = y
        self._text = "".join(text)

    def _cells(self, offset: int, line: str) -> list[Cell]:
        """A line is split at its wide gaps."""
        if self.is_right_to_left and re.search(f"[{_RIGHT_TO_LEFT}]", line):
            return self._cells_by_position(offset, line)
        cells: list[Cell] = []
        on_paper = set()
        previous = None
        for box, text in self._words(offset, line):
            if previous is None or box.left - previous.right > 0.8 * box.height:
                cells.append((box.left, text))
            else:
                cells[-1] = (
                    cells[-1][0],
                    cells[-1][1] + ("" if text.startswith("^") and len(text) > 1 else " ") + text,
                )
            self.is_out_of_order |= previous is not None and previous.right - box.left > box.height
            if box.touches(self._paper):
                on_paper.add(len(cells) - 1)
            previous = box
        if previous:
            self._note_line(replace(previous, left=cells[0][0]))
        # A page that is cropped keeps the text beyond its edges.
        return [(left, text if index in on_paper else f"[hidden: {text}]") for index, (left, text) in enumerate(cells)]

    def _words(self, offset: int, line: str) -> Iterator[tuple[_Box, str]]:
        """PDFium finds no gap that is made by spacing letters out, so two cells with a 3 and a 0 would read as 30."""
        for word in re.finditer(r"\S+", line):
            start = offset + word.start()
            end = offset + word.end()
            first = self._box(start)
            last = self._box(end - 1)
            # Only a word that is wide for its length is worth the time that it takes to measure each character.
            if last.left - first.right > 0.5 * first.height * max(1, end - start - 1):
                for index in range(start + 1, end):
                    before = self._box(index - 1)
                    box = self._box(index)
                    if box.left - before.right > 0.5 * box.height:
                        yield replace(first, right=before.right), "".join(self._chars[start:index])
                        start = index
                        first = box
            yield replace(first, right=last.right), "".join(self._chars[start:end])

    def _note_line(self, line: _Box) -> None:
        """A heading that is drawn after the lines around it would seem to belong to other lines."""
        self.is_out_of_order = self.is_out_of_order or any(
            upper.is_above(line) and line.is_above(lower)
            for upper, lower in pairwise(self._line_boxes)
            if lower.middle < line.middle < upper.middle < lower.middle + _MAX_GAP_IN_LINES * line.height
        )
        self._line_boxes.append(line)

    def _cells_by_position(self, offset: int, line: str) -> list[Cell]:
        """PDFium reverses the letters of a ligature, and some whole words. So their places decide their order."""
        boxes = [
            (self._box(index), self._chars[index])
            for index in range(offset, offset + len(line))
            if not raw.FPDFText_IsGenerated(self._page, index)
        ]
        # A space without a width has no true place. The gap that it leaves is found below.
        boxes = [(box, char) for box, char in boxes if box.right > box.left or not char.isspace()]
        height = max((box.height for box, _ in boxes), default=0)
        cells: list[Cell] = []
        right = -math.inf
        for box, char in sorted(boxes, key=lambda pair: pair[0].left + pair[0].right):
            if box.left - right > 0.8 * height:
                cells.append((box.left, ""))
            space = " " if box.left - right > 0.17 * height else ""
            cells[-1] = (cells[-1][0], cells[-1][1] + space + char)
            right = max(right, box.right)
        return [(left, _in_reading_order(" ".join(text.split()))) for left, text in cells if text.strip()]


def _in_reading_order(shown: str) -> str:
    """From the order of a line's characters on the page. Numbers and Latin words run from left to right in any line."""
    letter = f"(?![\\d\u066a-\u066c])[{_RIGHT_TO_LEFT}]"
    latin = "[A-Za-zÀ-ž]"

    def reverse(text: str) -> str:
        runs = rf"{latin}(?:(?:(?!{letter}).)*(?:{latin}|\d))?|\d+(?:[.,:/\u066b\u066c-]\d+)*(?:{latin}+)?"
        return re.sub(runs, lambda run: run[0][::-1], text)[::-1]

    if len(re.findall(letter, shown)) >= len(re.findall(latin, shown)):
        text = reverse(shown)
    else:
        text = re.sub(f"{letter}(?:(?:(?!{latin}).)*{letter})?", lambda run: reverse(run[0]), shown)
    # Some files name the shape that a letter has in its word, which no search would find.
    return re.sub("[\ufb1d-\ufdff\ufe70-\ufefc]+", lambda shapes: unicodedata.normalize("NFKC", shapes[0]), text)


def _aligned(cells: list[Cell], margin: float) -> str:
    """Pads with spaces, so that a cell stays under its heading when the cells before it are empty."""
    line = ""
    for left, cell in cells:
        line = line.ljust(min(round((left - margin) / CHAR_WIDTH), MAX_COLUMN)) + cell + "  "
    return line.rstrip()

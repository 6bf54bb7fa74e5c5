"""The shapes on a PDF page: whether they make a drawing, and which text they black out."""

import ctypes
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

MAX_RULE_WIDTH = 4
"""In points. Anything as thin is a rule or an underline."""
MIN_DRAWN_AREA = 60
"""In square points. Anything smaller is a bullet."""
MIN_TINT = 215
"""A box whose colours are all as light only shades a table or a paragraph."""
MAX_BLACK = 50
MAX_BAR_HEIGHT = 200
MAX_BOX_SEGMENTS = 5
MAX_BARS = 200


class PageShapes:
    def __init__(self, page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> None:
        self._text = text
        self._order: dict[int, int] = {}
        """When each piece of text is drawn, by its address."""
        self.bars: list[tuple[int, tuple[float, float, float, float]]] = []
        """The black boxes, each with when it is drawn."""
        self.has_drawing = False
        page_area = page.get_width() * page.get_height()
        for order, shape in enumerate(page.get_objects()):
            if shape.type == raw.FPDF_PAGEOBJ_TEXT:
                self._order[ctypes.addressof(shape.raw.contents)] = order
            elif shape.type == raw.FPDF_PAGEOBJ_PATH:
                left, bottom, right, top = box = bounds(shape)
                area = (right - left) * (top - bottom)
                if min(right - left, top - bottom) > MAX_RULE_WIDTH and MIN_DRAWN_AREA < area < 0.9 * page_area:
                    self._add(order, shape, box)
                elif top - bottom <= MAX_RULE_WIDTH < right - left and not self.has_drawing:
                    self.has_drawing = all(
                        self._strikes(left + share * (right - left), (bottom + top) / 2) for share in (0.25, 0.75)
                    )

    def covers(self, index: int) -> bool:
        """Whether a black box is drawn over a character."""
        left, bottom, right, top = self._text.get_charbox(index)
        x = (left + right) / 2
        y = (bottom + top) / 2
        over = [order for order, box in self.bars if box[0] <= x <= box[2] and box[1] <= y <= box[3]]
        owner = raw.FPDFText_GetTextObject(self._text, index) if over else None
        return bool(owner and self._order.get(ctypes.addressof(owner.contents), over[-1]) < over[-1])

    def _strikes(self, x: float, y: float) -> bool:
        """Whether a rule through this point goes through the middle of a character."""
        index = raw.FPDFText_GetCharIndexAtPos(self._text, x, y, 3, 0)
        if index < 0:
            return False
        _, bottom, _, top = self._text.get_charbox(index, loose=True)
        return bool(abs(y - (bottom + top) / 2) < 0.2 * (top - bottom))

    def _add(self, order: int, path: Any, box: tuple[float, float, float, float]) -> None:
        fill = _fill(path)
        count = raw.FPDFPath_CountSegments(path)
        is_box = count <= MAX_BOX_SEGMENTS and _is_square(path, count)
        is_black = fill and max(fill) <= MAX_BLACK and not raw.FPDFPageObj_HasTransparency(path)
        if is_box and is_black and box[3] - box[1] <= MAX_BAR_HEIGHT and len(self.bars) < MAX_BARS:
            self.bars.append((order, box))
        if not self.has_drawing:
            self.has_drawing = bool(fill and min(fill) < MIN_TINT) or not _is_square(path, count)


def bounds(shape: Any) -> tuple[float, float, float, float]:
    """On the page. What is inside a form object has that object's coordinates."""
    box = shape.get_bounds()
    while shape := shape.container:
        box = shape.get_matrix().on_rect(*box)
    return (box[0], box[1], box[2], box[3])


def _fill(path: Any) -> list[int]:
    """Its red, green and blue, or nothing if it is only an outline."""
    mode = ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, mode, ctypes.c_int())
    colour = [ctypes.c_uint() for _ in range(4)]
    is_filled = mode.value and raw.FPDFPageObj_GetFillColor(path, *colour) and colour[3].value
    return [each.value for each in colour[:3]] if is_filled else []


def _is_square(path: Any, count: int) -> bool:
    """Whether all its lines are level or upright, as those of a table are."""
    x = ctypes.c_float()
    y = ctypes.c_float()
    previous = (0.0, 0.0)
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        kind = raw.FPDFPathSegment_GetType(segment)
        is_slanted = min(abs(x.value - previous[0]), abs(y.value - previous[1])) > 0.01
        if kind == raw.FPDF_SEGMENT_BEZIERTO or (kind == raw.FPDF_SEGMENT_LINETO and is_slanted):
            return False
        previous = (x.value, y.value)
    return True

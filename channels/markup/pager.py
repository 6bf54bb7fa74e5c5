"""A reply's segments as the messages that a chat should show."""

from collections.abc import Sequence

from channels.markup.dialect import Dialect
from channels.markup.packer import Packer
from channels.markup.page import Page, Segment
from channels.markup.scanner import Event, Scanner


class Pager:
    """One per reply. It is only a cache: the result of `pages` is a pure function of its arguments."""

    def __init__(self, dialect: Dialect, *, by_paragraph: bool = False, scale: float = 1.0) -> None:
        """`by_paragraph` gives each paragraph a page of its own; a `scale` under 1 shrinks the platform's limit."""
        self._renderer = dialect.rich_renderer or dialect.renderer  # It decides what tables and formulas become.
        self._empty = Packer(dialect, by_paragraph=by_paragraph, scale=scale)
        self._stages: list[_Stage] = []

    def pages(self, segments: Sequence[Segment], *, final: bool) -> list[Page]:
        """Sealed pages come first. The page before the last stays unsealed while the cut after it may still move."""
        stages, packer = self._stages, self._empty
        del stages[len(segments) :]
        for index, segment in enumerate(segments):
            if index == len(stages) or not stages[index].leads_to(segment):
                stages[index:] = [_Stage(segment.kind, Scanner(segment.kind, self._renderer), packer)]
            if stages[index].advance(segment._replace(growing=False) if final else segment):
                del stages[index + 1 :]
            packer = stages[index].result
        return packer.pages(final=final)


class _Stage:
    """The pages up to the end of one segment."""

    def __init__(self, kind: str, scanner: Scanner, before: Packer) -> None:
        self._kind = kind
        self._scanner = scanner
        self._segment: Segment | None = None
        self._follows_growth = not before.all_settled
        self._settled = before.copy()  # Holds what more text cannot change.
        self._settled.end_element()
        self.result = before

    def leads_to(self, segment: Segment) -> bool:
        return segment.kind == self._kind and (not self._segment or segment.text.startswith(self._segment.text))

    def advance(self, segment: Segment) -> bool:
        """Whether anything changed."""
        if segment == self._segment:
            return False
        self._segment = segment
        self._pack(self._settled, self._scanner.read(segment.text))
        self.result = self._settled.copy()
        self.result.all_settled &= not segment.growing
        self._pack(self.result, self._scanner.rest(segment.text, growing=segment.growing))
        return True

    def _pack(self, packer: Packer, events: list[Event]) -> None:
        for piece in events:
            if piece is None:
                packer.end_element()
            else:
                packer.add(piece._replace(settled=False) if self._follows_growth else piece)

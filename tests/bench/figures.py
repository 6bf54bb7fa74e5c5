"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    """The target. A figure without one is there to explain the others."""
    note: str = ""

    @property
    def missed(self):
        return self.at_most is not None and self.value > self.at_most

    def __str__(self):
        target = "" if self.at_most is None else f"at most {_number(self.at_most)}"
        verdict = "MISS" if self.missed else "ok" if target else ""
        value = f"{_number(self.value):>7} {self.unit:<3}"
        return f"  {self.name:<58}{value} {target:<14}{verdict:<5}{self.note}".rstrip()


def _number(value):
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"

"""The figures of a run."""

from collections import Counter
from dataclasses import dataclass, field

from tests.bench.chaos.judge import VIOLATIONS

WINDOW = ("answer lost", "killed")


@dataclass
class Report:
    totals: dict = field(default_factory=dict)
    kinds: Counter = field(default_factory=Counter)
    duplicates: Counter = field(default_factory=Counter)
    """By platform and excuse, which is None for those that have none."""
    violations: Counter = field(default_factory=lambda: Counter(dict.fromkeys(VIOLATIONS, 0)))
    broken_kinds: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)

    def add(self, bot, platform, judge):
        self.duplicates[platform, None] += sum(finding.violation == "duplicates" for finding in judge.findings)
        self.duplicates.update((platform, why) for why in judge.excused.values())
        for violation, kind, detail in judge.findings:
            self.violations[violation] += 1
            self.broken_kinds[kind] += 1
            self.findings.append(f"{violation} on {bot}: {kind} {detail}")

    def __str__(self):
        lines = [*self.findings, ""]
        lines += [_row(name, count) for name, count in self.totals.items()]
        lines += ["", _row("Kind", "count", "violations")]
        lines += [_row(kind, count, self.broken_kinds[kind]) for kind, count in sorted(self.kinds.items())]
        lines += ["", _row("Duplicates", *WINDOW, "no excuse")]
        for platform in dict.fromkeys(platform for platform, _ in self.duplicates):
            lines.append(_row(platform, *(self.duplicates[platform, why] for why in (*WINDOW, None))))
        lines += ["", _row("Violations", "count")]
        lines += [_row(name, count) for name, count in self.violations.items()]
        return "\n".join(lines)


def _row(name, *cells):
    return f"{name:<46}" + "".join(f"{cell:>13}" if isinstance(cell, str) else f"{cell:>13,}" for cell in cells)

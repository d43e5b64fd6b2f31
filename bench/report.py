"""Targets, and the tables that show them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

THREAD_COUNTS = (1, 2)


@dataclass(frozen=True)
class Target:
    name: str
    measured: Sequence[float]  # One figure for each column of the table.
    goal: float
    unit: str
    at_most: bool = False
    # A miss is a wrong result, and so fails the run.
    is_required: bool = False

    @property
    def met(self) -> bool:
        return all(x <= self.goal if self.at_most else x >= self.goal for x in self.measured)


@dataclass(frozen=True)
class Section:
    text: str
    targets: Sequence[Target]
    # Figures without a goal, which the manual quotes.
    figures: Mapping[str, Sequence[float]] = field(default_factory=dict)


def figure(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def threads_label(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


THREAD_COLUMNS = [threads_label(count) for count in THREAD_COUNTS]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def target_table(title: str, columns: Sequence[str], targets: Sequence[Target]) -> str:
    return table(
        [title, *columns, "Target", "Result"],
        (
            [
                target.name,
                *(figure(x) + target.unit for x in target.measured),
                f"{'≤' if target.at_most else '≥'} {target.goal:g}{target.unit}",
                "pass" if target.met else "**miss**",
            ]
            for target in targets
        ),
    )

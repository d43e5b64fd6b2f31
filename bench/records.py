"""What the product is known to reach on each processor, and whether a run has fallen below that."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from report import Section, Target

FILE = Path(__file__).with_name("records.json")
# On shared virtual machines, a ratio differs by this factor from one run to the next.
NOISE = 1.3
# Ratios to a peer differ far more between processors than between runs.
OTHER_PROCESSOR = 2.0


@dataclass(frozen=True)
class Record:
    name: str
    processor: str
    pytorch: str
    # By section and title, a figure for each column.
    figures: dict[str, dict[str, list[float]]]


def load() -> list[Record]:
    """The newest comes first."""
    return [Record(**fields) for fields in json.loads(FILE.read_text())]


def save(newest: Record) -> None:
    older = [record for record in load() if record.processor != newest.processor]
    FILE.write_text(json.dumps([asdict(record) for record in (newest, *older)], indent=1) + "\n")


def figures_of(section: Section) -> dict[str, list[float]]:
    figures = {target.name: target.measured for target in section.targets} | dict(section.figures)
    return {title: [float(f"{x:.4g}") for x in row] for title, row in figures.items()}


def floor(target: Target, section: str, processor: str, records: Sequence[Record]) -> Target:
    """The target, with the worst figure that is no regression in place of its goal."""
    known = {
        record.processor: figures
        for record in records
        if (figures := record.figures.get(section, {}).get(target.name))
    }
    if target.is_required or not known:
        return target
    worst = max if target.at_most else min
    slack = NOISE if processor in known else OTHER_PROCESSOR
    level = worst(known.get(processor) or map(worst, known.values()))
    bound = level * slack if target.at_most else level / slack
    # Times and shares depend on the machine, or lie near zero, so meeting their goal is enough.
    is_ratio = target.unit in ("x", "")
    return replace(target, goal=bound if is_ratio else worst(bound, target.goal))

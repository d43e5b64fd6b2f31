"""Peak resident memory while training, and whether it keeps growing.

The huge layer is a 1,000,000 x 1,000,000 `SparseLinear` with 10 million entries, which takes Adam
steps at batch 16 and computes its input's gradient too. The changing demo is the demo's model with
a random batch size at every step, and new patterns at every fifth.
"""

import subprocess
from pathlib import Path

import workers
from report import THREAD_COUNTS, Section, Target, target_table


def peaks(programs: Path, model: str, steps: int) -> list[int]:
    """The peak so far in bytes, after each step."""
    command = [str(programs / "memory_probe"), model, str(steps)]
    output = subprocess.check_output(command, env=workers.environment(max(THREAD_COUNTS)))
    return [int(line) for line in output.split()]


def growth(name: str, history: list[int], settled: int, allowed: float) -> Target:
    percent = 100 * (history[-1] / history[settled - 1] - 1)
    label = f"{name}: growth from step {settled} to step {len(history)}"
    return Target(label, [percent], allowed, " %", at_most=True)


def measure(programs: Path) -> Section:
    huge = peaks(programs, "huge", 200)
    changing = peaks(programs, "changing", 3000)
    found = [
        Target("Huge layer", [huge[-1] / 1e9], 1.5, " GB", at_most=True),
        growth("Huge layer", huge, 10, 1),
        growth("Changing demo", changing, 500, 5),
    ]
    return Section(target_table("Peak resident memory", ["Measured"], found), found)

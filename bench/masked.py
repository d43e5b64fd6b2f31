"""Masked softmax and mean, and sparse attention, against PyTorch.

Softmax and mean run along the rows of a 4096 x 1024 matrix with a random half of its entries
present. Attention has 8,192 tokens, 4 heads of 64 and `sliding_window_mask(8192, 256)`. PyTorch
gets that mask as bools and as numbers to add, and keeps the faster. Its FlexAttention has no
backward on the CPU.
"""

import math
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

WORKER = (sys.executable, str(Path(__file__).with_name("masked_worker.py")))
ROUNDS = 3
# For each race: the task, PyTorch's spellings of it, and the goal.
RACES = {
    "Softmax, against `masked_fill`": ("softmax", ["fill"], 5),
    "Softmax, against MaskedTensor": ("softmax", ["tensor"], 8),
    "Mean, against `masked_fill`": ("mean", ["fill"], 5),
    "Mean, against MaskedTensor": ("mean", ["tensor"], 8),
    "Attention, against PyTorch's fastest": ("attention", ["bool", "additive"], 8),
}


def race(folder: Path, task: str, threads: int) -> dict[str, float]:
    spellings = {s for own, named, _ in RACES.values() if own == task for s in named}
    methods = [f"sievegrad {task}", *(f"torch {task} {s}" for s in sorted(spellings))]
    times = dict.fromkeys(methods, math.inf)
    with ExitStack() as stack:
        entrants, results = [], []
        for method in methods:
            worker = stack.enter_context(workers.start(WORKER, threads, workers.NO_BLAS_THREADS))
            entrants.append((method, worker))
            worker.time(method, folder, 0)
            results.append(np.fromfile(folder / "result", np.float32))
            np.testing.assert_allclose(results[-1], results[0], atol=1e-4, err_msg=method)
        for method, worker in entrants * ROUNDS:
            # PyTorch's attention takes seconds, so one run makes a turn.
            budget = 0 if method.startswith("torch attention") else 0.3
            times[method] = min(times[method], worker.time(method, folder, budget))
    return times


def measure() -> Section:
    races: list[dict[str, float]] = [{} for _ in THREAD_COUNTS]
    with tempfile.TemporaryDirectory() as scratch:
        for times, threads in zip(races, THREAD_COUNTS, strict=True):
            for task in "softmax", "mean", "attention":
                times |= race(Path(scratch), task, threads)
    pairs = {
        title: [(t[f"sievegrad {task}"], min(t[f"torch {task} {s}"] for s in named)) for t in races]
        for title, (task, named, _) in RACES.items()
    }
    found = [
        Target(title, [theirs / ours for ours, theirs in pairs[title]], goal, "x")
        for title, (_, _, goal) in RACES.items()
    ]
    peaks = [
        int(subprocess.check_output([*WORKER, "131072"], env=workers.environment(threads))) / 1e9
        for threads in THREAD_COUNTS
    ]
    found.append(Target("Peak memory of attention over 131,072 tokens", peaks, 3, " GB", True))
    milliseconds = table(
        ["ms", *(f"{who}, {label}" for label in THREAD_COLUMNS for who in ("sievegrad", "peer"))],
        ([title, *(figure(1e3 * t) for pair in pairs[title] for t in pair)] for title in RACES),
    )
    return Section(
        f"{target_table('Forward and backward', THREAD_COLUMNS, found)}\n\n{milliseconds}", found
    )

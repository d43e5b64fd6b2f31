"""An encoder layer on a padded batch, and attention on long sequences, against PyTorch."""

import math
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

WORKER = (sys.executable, str(Path(__file__).with_name("padding_worker.py")))
ROUNDS = 4
OURS = "sievegrad encoder masked"
PADDED = ["torch encoder key_padding_mask", "torch encoder mkldnn"]
# The methods of a race must give the same results.
RACES = [
    [OURS, "sievegrad encoder key_padding_mask", *PADDED, "torch encoder nested"],
    ["sievegrad encoder unmasked"],
    *([f"{who} attention {way}" for who in ("sievegrad", "torch")] for way in ("causal", "all")),
    ["sievegrad attention blocks", "torch attention blocks"],
]
# Our method, the peer's, of which the fastest counts, and the goal.
GOALS = {
    "Encoder layer, against our unmasked step": (OURS, ["sievegrad encoder unmasked"], 2.8),
    "Encoder layer, against `key_padding_mask`": (OURS, PADDED, 3),
    "Encoder layer, against nested tensors": (OURS, ["torch encoder nested"], 1),
    "Causal attention": ("sievegrad attention causal", ["torch attention causal"], 1.2),
    "Unmasked attention": ("sievegrad attention all", ["torch attention all"], 1),
    "10 % of the blocks, against unmasked": (
        "sievegrad attention blocks",
        ["torch attention all"],
        7,
    ),
}


def assert_same(got: Path, want: np.ndarray, method: str) -> None:
    # Rounding moves a few inputs of ReLU across its kink, so single entries may differ.
    if np.linalg.norm(np.fromfile(got, np.float32) - want) > 2e-3 * np.linalg.norm(want):
        raise SystemExit(f"The results of '{method}' differ from ours.")


def race(folder: Path, threads: int) -> dict[str, float]:
    times: dict[str, float] = {}
    with ExitStack() as stack:
        entrants = []
        for methods in RACES:
            for method in methods:
                worker = stack.enter_context(
                    workers.start(WORKER, threads, workers.NO_BLAS_THREADS)
                )
                entrants.append((method, worker))
                worker.time(method, folder, 0)
                if method == methods[0]:
                    ours = np.fromfile(folder / "result", np.float32)
                assert_same(folder / "result", ours, method)
        for method, worker in entrants * ROUNDS:
            times[method] = min(times.get(method, math.inf), worker.time(method, folder, 0.3))
    return times


def measure() -> Section:
    with tempfile.TemporaryDirectory() as scratch:
        races = [race(Path(scratch), threads) for threads in THREAD_COUNTS]
    found = [
        Target(title, [min(t[peer] for peer in peers) / t[ours] for t in races], goal, "x")
        for title, (ours, peers, goal) in GOALS.items()
    ]
    extra = [
        int(subprocess.check_output([*WORKER, "32768"], env=workers.environment(threads))) / 1e6
        for threads in THREAD_COUNTS
    ]
    found.append(Target("Further memory, causal on 32,768 tokens", extra, 50, " MB", True))
    milliseconds = table(
        ["ms", *THREAD_COLUMNS],
        ([f"`{method}`", *(figure(1e3 * t[method]) for t in races)] for method in races[0]),
    )
    return Section(
        f"{target_table('Forward and backward', THREAD_COLUMNS, found)}\n\n{milliseconds}", found
    )

"""Races the methods of one Python worker, which writes each one's results to the file "result"."""

import math
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

ROUNDS = 4
# By title: our method, the peer's, of which the fastest counts, and the goal.
Goals = Mapping[str, tuple[str, Sequence[str], float]]


def assert_same(got: Path, want: np.ndarray, method: str) -> None:
    # Rounding moves a few numbers across a kink or a threshold, so single entries may differ.
    if np.linalg.norm(np.fromfile(got, np.float32) - want) > 2e-3 * np.linalg.norm(want):
        raise SystemExit(f"The results of '{method}' differ from ours.")


def race(command: Sequence[str], races: Sequence[Sequence[str]], threads: int) -> dict[str, float]:
    times: dict[str, float] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        entrants = []
        for methods in races:
            for method in methods:
                start = workers.start(command, threads, workers.NO_BLAS_THREADS)
                worker = stack.enter_context(start)
                entrants.append((method, worker))
                worker.time(method, folder, 0)
                if method == methods[0]:
                    ours = np.fromfile(folder / "result", np.float32)
                assert_same(folder / "result", ours, method)
        for method, worker in entrants * ROUNDS:
            times[method] = min(times.get(method, math.inf), worker.time(method, folder, 0.3))
    return times


def memory(title: str, command: Sequence[str], most_megabytes: float) -> Target:
    """The command prints a count of bytes."""
    megabytes = [
        int(subprocess.check_output(command, env=workers.environment(threads))) / 1e6
        for threads in THREAD_COUNTS
    ]
    return Target(title, megabytes, round(most_megabytes), " MB", at_most=True)


def measure(
    title: str, command: Sequence[str], races: Sequence[Sequence[str]], goals: Goals, *more: Target
) -> Section:
    """The methods of each race must give the same results."""
    runs = [race(command, races, threads) for threads in THREAD_COUNTS]
    found = [
        Target(name, [min(t[peer] for peer in peers) / t[ours] for t in runs], goal, "x")
        for name, (ours, peers, goal) in goals.items()
    ]
    found += more
    milliseconds = table(
        ["ms", *THREAD_COLUMNS],
        ([f"`{method}`", *(figure(1e3 * t[method]) for t in runs)] for method in runs[0]),
    )
    return Section(f"{target_table(title, THREAD_COLUMNS, found)}\n\n{milliseconds}", found)

"""The layer step with structured weights, against the fastest dense step.

Blocks lie at random places, and no tuning table is used. In the table of dtypes, the wide step is
`w @ x` and its backward, for a weight of 256 x 256 and an `x` of 131,072 columns.
"""

import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import layer
import workers
from layer import Spelling, fastest_dense
from operands import BATCH, INPUTS, OUTPUTS, Layer
from plot import plot_speedups
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

BLOCKS = {f"{side} x {side}": side for side in (16, 32, 64, 128)}
SPARSITIES = (25, 50, 75, 90, 95)
TWO_OF_FOUR = "2:4"
SPEEDUP_GOALS = {50: 1.7, 75: 3.2, 90: 7}

DTYPES = "float32", "float16", "bfloat16"
WIDE_SIDE, WIDE_COLUMNS = 256, 131_072


def block_pattern(side: int, sparsity: int) -> NDArray[np.bool_]:
    """The nearest whole count of blocks, at random places."""
    grid = OUTPUTS // side, INPUTS // side
    ranks = np.random.default_rng(side).permutation(math.prod(grid)).reshape(grid)
    stored: NDArray[np.bool_] = ranks < round(ranks.size * (1 - sparsity / 100))
    return stored.repeat(side, axis=0).repeat(side, axis=1)


def two_of_four_pattern() -> NDArray[np.bool_]:
    ranks = np.random.default_rng(0).random((OUTPUTS, INPUTS // 4, 4)).argsort()
    return (ranks < 2).reshape(OUTPUTS, INPUTS)


def measure(programs: Path, plots: Path) -> Section:
    dense = [spelling for spelling in layer.spellings() if spelling.sparsities == (0,)]
    ours = [Spelling(name, f"sievegrad bsr {side}", SPARSITIES) for name, side in BLOCKS.items()]
    patterns = {(n, s): block_pattern(side, s) for n, side in BLOCKS.items() for s in SPARSITIES}
    ours.append(Spelling(TWO_OF_FOUR, "sievegrad 2:4", (50,)))
    patterns[TWO_OF_FOUR, 50] = two_of_four_pattern()
    with tempfile.TemporaryDirectory() as scratch:
        full = Layer(Path(scratch) / "dense", 0)
        layers = {
            (name, sparsity): Layer(Path(scratch) / f"{name} {sparsity}", sparsity, stored)
            for (name, sparsity), stored in patterns.items()
        }
        races = [
            layer.race(programs, dense + ours, lambda n, s: layers.get((n, s), full), threads)
            for threads in THREAD_COUNTS
        ]
    panels = {
        label: {n: {s: fastest_dense(times) / times[n, s] for s in SPARSITIES} for n in BLOCKS}
        for label, times in zip(THREAD_COLUMNS, races, strict=True)
    }
    plot_speedups(panels, plots / "block-speedup.svg", ticks=(1, 2, 4, 8, 16))
    found = [
        Target(
            f"16 x 16 blocks, {s} % sparse", [p["16 x 16"][s] for p in panels.values()], goal, "x"
        )
        for s, goal in SPEEDUP_GOALS.items()
    ]
    ratios = [fastest_dense(times) / times[TWO_OF_FOUR, 50] for times in races]
    found.append(Target(TWO_OF_FOUR, ratios, 1, "x"))
    milliseconds = table(
        ["Step, ms", "Fastest dense", *(f"{sparsity} %" for sparsity in SPARSITIES)],
        (
            [
                f"{name}, {label}",
                figure(1e3 * fastest_dense(times)),
                *(figure(1e3 * times[name, s]) if (name, s) in times else "" for s in SPARSITIES),
            ]
            for label, times in zip(THREAD_COLUMNS, races, strict=True)
            for name in (*BLOCKS, TWO_OF_FOUR)
        ),
    )
    title = "Speed against the fastest dense"
    return Section(f"{target_table(title, THREAD_COLUMNS, found)}\n\n{milliseconds}", found)


def time_dtypes() -> dict[str, dict[str, float]]:
    """Seconds by case and dtype. It runs in a process of its own."""
    import sievegrad as sg

    def step(dtype_name: str, sparsity: int, wide: bool) -> Callable[[], None]:
        dtype, shape = getattr(sg, dtype_name), (WIDE_SIDE,) * 2 if wide else (OUTPUTS, INPUTS)
        sg.manual_seed(0)
        w = sg.sparse.random(
            shape, 1 - sparsity / 100, layout=sg.sparse_bsr, blocksize=(16, 16), dtype=dtype
        ).requires_grad_()
        x_shape = (WIDE_SIDE, WIDE_COLUMNS) if wide else (BATCH, INPUTS)
        x = sg.randn(x_shape, dtype=dtype, requires_grad=True)
        dy = sg.randn(x_shape if wide else (BATCH, OUTPUTS), dtype=dtype)

        def run() -> None:
            x.grad = w.grad = None
            (w @ x if wide else sg.nn.functional.linear(x, w)).backward(dy)

        return run

    cases = {"Layer, 50 %": (50, False), "Layer, 90 %": (90, False), "Wide, 50 %": (50, True)}
    seconds = {name: dict.fromkeys(DTYPES, math.inf) for name in cases}
    for name, (sparsity, wide) in cases.items():
        steps = {dtype: step(dtype, sparsity, wide) for dtype in DTYPES}
        for _ in range(3 if wide else 15):
            for dtype, run in steps.items():
                for _ in range(2):
                    start = time.perf_counter()
                    run()
                    seconds[name][dtype] = min(seconds[name][dtype], time.perf_counter() - start)
    return seconds


def measure_dtypes() -> Section:
    runs = [workers.run_script(__file__, threads) for threads in THREAD_COUNTS]
    rows = (
        [f"{case}, {label}", *(figure(1e3 * run[case][dtype]) for dtype in DTYPES)]
        for case in runs[0]
        for label, run in zip(THREAD_COLUMNS, runs, strict=True)
    )
    return Section(table(["Step with 16 x 16 blocks, ms", *DTYPES], rows), [])


if __name__ == "__main__":
    print(json.dumps(time_dtypes()))

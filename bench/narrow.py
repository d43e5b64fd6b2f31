"""A large CSR matrix times a few columns, as in a recurrence on fixed wiring, against MKL.

The matrix is 40,000 x 40,000, with 1.5 million entries at random. MKL has its optimised handles and
the transposed matrix for free, and Eigen's dots give it the weight's gradient.
"""

import math
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

SIZE, ENTRIES, WIDTHS, ROUNDS = 40_000, 1_500_000, (2, 4, 8), 8
# The way to call `layer_worker`, and the goal.
WORKS = {"Forward and backward": ("sparse", 1.2), "The product alone": ("spmm", 1)}
METHODS = [f"{who} {way}" for way, _ in WORKS.values() for who in ("sievegrad", "mkl")]
# The worker's other loops run on GCC's OpenMP, so MKL's must too.
SETTINGS = workers.NO_BLAS_THREADS | {"MKL_THREADING_LAYER": "GNU"}

Results = dict[str, dict[str, NDArray[np.float32]]]


def write_operands(folder: Path, width: int) -> Results:
    """Returns what each way must give."""
    random = np.random.default_rng(width)
    rows, columns = np.divmod(np.sort(random.choice(SIZE * SIZE, ENTRIES, replace=False)), SIZE)
    values = random.standard_normal(ENTRIES, np.float32)
    a = scipy.sparse.csr_array((values, (rows, columns)), (SIZE, SIZE))
    x, dy = random.standard_normal((2, width, SIZE), np.float32)
    folder.mkdir()
    for name, floats in {"x": x, "dy": dy, "values": values, "w": values[:0]}.items():
        floats.tofile(folder / name)
    sizes = np.array([width, SIZE, SIZE])
    for name, integers in {"sizes": sizes, "offsets": a.indptr, "indices": a.indices}.items():
        integers.astype(np.int32).tofile(folder / name)
    step = {"y": x @ a.T, "dx": dy @ a, "dw": (dy[:, rows] * x[:, columns]).sum(0)}
    return {"sparse": step, "spmm": {"y": a @ x.reshape(SIZE, width)}}


def race(programs: Path, folder: Path, expected: Results, threads: int) -> dict[str, float]:
    times = dict.fromkeys(METHODS, math.inf)
    with ExitStack() as stack:
        entrants = []
        for method in METHODS:
            start = workers.start([str(programs / "layer_worker")], threads, SETTINGS)
            worker = stack.enter_context(start)
            entrants.append((method, worker))
            worker.time(method, folder, 0)
            for name, wanted in expected[method.split()[1]].items():
                got = np.fromfile(folder / f"result_{name}", np.float32)
                np.testing.assert_allclose(got, wanted.ravel(), atol=1e-3, err_msg=method)
        for method, worker in entrants * ROUNDS:
            times[method] = min(times[method], worker.time(method, folder, 0.03))
    return times


def measure(programs: Path) -> Section:
    races = {}
    with tempfile.TemporaryDirectory() as scratch:
        for width in WIDTHS:
            folder = Path(scratch) / str(width)
            expected = write_operands(folder, width)
            races[width] = [race(programs, folder, expected, n) for n in THREAD_COUNTS]
    found = [
        Target(
            f"{title}, {width} columns",
            [times[f"mkl {way}"] / times[f"sievegrad {way}"] for times in races[width]],
            goal,
            "x",
        )
        for title, (way, goal) in WORKS.items()
        for width in WIDTHS
    ]
    milliseconds = table(
        ["ms on one thread", *(f"{width} columns" for width in WIDTHS)],
        (
            [f"`{method}`", *(figure(1e3 * races[width][0][method]) for width in WIDTHS)]
            for method in METHODS
        ),
    )
    return Section(f"{target_table('Against MKL', THREAD_COLUMNS, found)}\n\n{milliseconds}", found)

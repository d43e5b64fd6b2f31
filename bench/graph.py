"""Products, softmax and conversion on a power-law graph, against PyTorch, Eigen and SciPy.

The graph has 200,000 nodes, 2 million entries and 64 features. The products wait for memory, so
their ratios vary between machines more than others do.

- SpMM uses a pattern that has been used before. PyTorch keeps the faster of `sparse.mm` with and
  without `reduce="sum"`.
- NumPy's arrays start 16 bytes into a cache line, so a row takes five lines in place of four. A
  shared `x` also has its checksum taken three times.
- PyTorch's row softmax is `scatter_reduce`, `exp` and `scatter_add`, with the rows known.
- COO to CSR includes the checks of int32 coordinates.
- Our sparse x sparse result is sorted, and SciPy's is not. SciPy uses one thread.
"""

import math
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

NODES, ENTRIES, WIDTH = 200_000, 2_000_000, 64
ROUNDS = 5
OWNERS = "NumPy", "PyTorch"


class Race(NamedTuple):
    title: str
    peer: str
    spellings: tuple[str, ...]
    goal: float


RACES = {
    "products": Race(
        "SpMM with both gradients", "PyTorch", ("torch products", "torch products reduce"), 6
    ),
    **{
        f"products {owner.lower()}": Race(
            f"The same on {owner}'s memory",
            "PyTorch",
            ("torch products", "torch products reduce"),
            6,
        )
        for owner in OWNERS
    },
    "spmm": Race("SpMM alone", "Eigen", ("eigen spmm",), 3),
    "softmax": Race(
        "Row softmax with its gradient", "PyTorch by scatter", ("torch softmax scatter",), 4
    ),
    "convert": Race("Shuffled COO to CSR", "SciPy", ("scipy convert",), 1),
    "square": Race("Sparse x sparse", "SciPy", ("scipy square",), 1),
}


def power_law_matrix(random: np.random.Generator) -> Any:
    """The r-th likeliest row has the weight r^-0.8, and the r-th likeliest column r^-0.5."""

    def draw(exponent: float) -> NDArray[np.int64]:
        weights = random.permutation(np.arange(1, NODES + 1) ** -exponent)
        return random.choice(NODES, 2 * ENTRIES, p=weights / weights.sum())

    keys = random.permutation(np.unique(draw(0.8) * NODES + draw(0.5)))[:ENTRIES]
    values = random.standard_normal(ENTRIES, np.float32)
    return scipy.sparse.csr_array((values, np.divmod(keys, NODES)), (NODES, NODES))


def write_graph(folder: Path) -> dict[str, list[NDArray[Any]]]:
    """Returns the results that each task must give."""
    random = np.random.default_rng(0)
    a = power_law_matrix(random)
    x, dy = random.standard_normal((2, NODES, WIDTH), np.float32)
    dvalues = random.standard_normal(ENTRIES, np.float32)
    for name, floats in {
        "x": x,
        "dy": dy,
        "w": x[:0],
        "values": a.data,
        "dvalues": dvalues,
    }.items():
        floats.tofile(folder / name)
    sizes = np.array([WIDTH, NODES, NODES])
    for name, integers in {"sizes": sizes, "offsets": a.indptr, "indices": a.indices}.items():
        integers.astype(np.int32).tofile(folder / name)

    rows = a.tocoo().row
    weights = np.exp(a.data) / np.bincount(rows, np.exp(a.data))[rows]
    slopes = weights * (dvalues - np.bincount(rows, weights * dvalues)[rows])
    return {
        "products": [a @ x, a.T @ dy, np.einsum("ij,ij->i", dy[rows], x[a.indices])],
        "spmm": [a @ x],
        "softmax": [weights, slopes],
        "convert": [a.data],
        "square": [np.sort((a @ a).data)],
    }


def check(folder: Path, method: str, expected: list[NDArray[Any]]) -> None:
    for name, wanted in zip(("y", "dx", "dw"), expected, strict=False):
        file = folder / f"result_{name}"
        result = np.fromfile(file, np.float32)
        file.unlink()
        if "square" in method:  # SciPy leaves the columns of a product unsorted.
            result.sort()
        np.testing.assert_allclose(result, wanted.ravel(), rtol=1e-3, atol=5e-3, err_msg=method)


def race(
    programs: Path, folder: Path, expected: dict[str, list[NDArray[Any]]], threads: int
) -> dict[tuple[str, bool], float]:
    """Seconds by task, and by whether they are ours."""
    times: dict[tuple[str, bool], float] = defaultdict(lambda: math.inf)
    for task, entry in RACES.items():
        with ExitStack() as stack:
            entrants = []
            for method in (f"sievegrad {task}", *entry.spellings):
                in_cpp = method.startswith("eigen")
                command = [str(programs / "layer_worker")] if in_cpp else workers.GRAPH_WORKER
                worker = stack.enter_context(
                    workers.start(command, threads, workers.NO_BLAS_THREADS)
                )
                worker.time(method, folder, 0)
                check(folder, method, expected[task.split()[0]])
                entrants.append((method, worker))
            for method, worker in entrants * ROUNDS:
                key = task, method.startswith("sievegrad")
                times[key] = min(times[key], worker.time(method, folder, 0.1))
    return times


def measure(programs: Path) -> Section:
    with tempfile.TemporaryDirectory() as scratch:
        expected = write_graph(Path(scratch))
        races = [race(programs, Path(scratch), expected, threads) for threads in THREAD_COUNTS]
    found = [
        Target(
            f"{entry.title}, against {entry.peer}",
            [times[task, False] / times[task, True] for times in races],
            entry.goal,
            "x",
        )
        for task, entry in RACES.items()
    ]
    for owner in OWNERS:
        ratios = [t[f"products {owner.lower()}", True] / t["products", True] for t in races]
        found.append(Target(f"Time on {owner}'s memory over that on ours", ratios, 1.3, "x", True))
    milliseconds = table(
        ["ms", *(f"{who}, {label}" for label in THREAD_COLUMNS for who in ("sievegrad", "peer"))],
        (
            [
                entry.title,
                *(figure(1e3 * times[task, ours]) for times in races for ours in (True, False)),
            ]
            for task, entry in RACES.items()
        ),
    )
    return Section(f"{target_table('Speed', THREAD_COLUMNS, found)}\n\n{milliseconds}", found)

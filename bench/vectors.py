"""A sparse matrix times one vector, against MKL, Eigen and SciPy.

We are timed from C++ against Eigen, which writes into a vector that it already has, and from Python
against SciPy and MKL, which PyTorch calls. A call costs over half a microsecond before its first
entry, which is what the smallest matrices lose to Eigen.
"""

import math
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import sievegrad as sg
import workers
from graph import check, power_law_matrix
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

ROUNDS = 10
# Each peer meets us in its own language. PyTorch's CSR product is MKL's on x86.
RIVALS = {
    "Eigen": ("sievegrad spmv", "eigen spmv"),
    "MKL": ("sievegrad vector", "torch vector"),
    "SciPy": ("sievegrad vector", "scipy vector"),
}
METHODS = list(dict.fromkeys(method for pair in RIVALS.values() for method in pair))


def write_product(folder: Path, a: Any) -> Any:
    """Returns the result that each contender must give. Just the pattern of `a` is used."""
    random = np.random.default_rng(0)
    a.data = random.standard_normal(a.nnz, np.float32)
    x = random.standard_normal(a.shape[1], np.float32)
    folder.mkdir()
    for name, floats in {"x": x, "values": a.data, "dy": x[:0], "w": x[:0]}.items():
        floats.tofile(folder / name)
    sizes = np.array([1, *a.shape[::-1]])
    for name, integers in {"sizes": sizes, "offsets": a.indptr, "indices": a.indices}.items():
        integers.astype(np.int32).tofile(folder / name)
    return a @ x


def race(programs: Path, expected: dict[Path, Any], threads: int) -> dict[tuple[str, str], float]:
    """Seconds by matrix and method."""
    times = {(folder.name, method): math.inf for folder in expected for method in METHODS}
    with ExitStack() as stack:
        entrants = {}
        for method in METHODS:
            command = [str(programs / "layer_worker")] if "spmv" in method else workers.GRAPH_WORKER
            start = workers.start(command, threads, workers.NO_BLAS_THREADS)
            entrants[method] = stack.enter_context(start)
            for folder, wanted in expected.items():
                entrants[method].time(method, folder, 0)
                check(folder, method, [wanted])
        for folder in list(expected) * ROUNDS:
            for method, worker in entrants.items():
                key = folder.name, method
                times[key] = min(times[key], worker.time(method, folder, 0.01))
    return times


def measure(programs: Path, folder: Path) -> Section:
    matrices = {"The power-law graph": power_law_matrix(np.random.default_rng(0))}
    for file in sorted(folder.glob("*.mtx")):
        try:
            matrices[file.stem] = sg.io.read_matrix(file).to_sparse_csr().to_scipy()
        except sg.IoError as error:
            print(f"Left out: {error}")
    with tempfile.TemporaryDirectory() as scratch:
        places = {Path(scratch) / name: a for name, a in matrices.items()}
        expected = {place: write_product(place, a) for place, a in places.items()}
        races = [race(programs, expected, threads) for threads in THREAD_COUNTS]
    names = sorted(matrices, key=lambda name: -matrices[name].nnz)

    def gain(times: dict[tuple[str, str], float], name: str, peer: str) -> float:
        ours, theirs = RIVALS[peer]
        return times[name, theirs] / times[name, ours]

    found = [
        Target(name, [min(gain(times, name, peer) for peer in RIVALS) for times in races], 1, "x")
        for name in names
    ]
    details = table(
        ["On one thread", "Entries", "µs from C++", *(f"Against {peer}" for peer in RIVALS)],
        (
            [
                name,
                f"{matrices[name].nnz:,}",
                figure(1e6 * races[0][name, METHODS[0]]),
                *(f"{figure(gain(races[0], name, peer))}x" for peer in RIVALS),
            ]
            for name in names
        ),
    )
    speeds = target_table("Speed against the best peer", THREAD_COLUMNS, found)
    return Section(f"{speeds}\n\n{details}", found)

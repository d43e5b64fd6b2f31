"""Reading a large Matrix Market file, against SciPy.

The file is in the page cache, and the peer is `scipy.io.mmread` and `tocsr` on as many threads.
Each reading is a fresh process, which first touches and frees 1 GB so that a virtual machine has
pages at hand.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, target_table

SIDE, ENTRIES, ROUNDS = 1_000_000, 10_000_000, 4

# Each read has a process of its own, so that its peak memory is its own.
READER = """
import json, re, sys, time
import numpy, scipy.io, sievegrad as sg

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

who, path = sys.argv[1:]
scipy.io._fast_matrix_market.PARALLELISM = sg.get_num_threads()
# A virtual machine's host takes idle pages back, and supplying them again can outlast the read.
numpy.ones(1 << 27)
with open("/proc/self/clear_refs", "w") as reset_peak:
    reset_peak.write("5")
before, begun = peak(), time.perf_counter()
if who == "scipy":
    a = scipy.io.mmread(path, spmatrix=False).tocsr()
else:
    a = sg.io.read_matrix(path, layout=sg.sparse_csr)
seconds, grown = time.perf_counter() - begun, peak() - before
a = a if who == "scipy" else a.to_scipy()
size = a.data.nbytes + 4 * (a.nnz + a.shape[0] + 1)
print(json.dumps([seconds, grown / size, float(a.data @ (a.indices % 7))]))
"""


def write_files(folder: Path) -> dict[str, Path]:
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, SIDE, (2, ENTRIES))
    shuffled = scipy.sparse.coo_array((rng.normal(size=ENTRIES), (rows, columns)), (SIDE, SIDE))
    paths: dict[str, Path] = {}
    for order, matrix in ("shuffled", shuffled), ("by columns", shuffled.tocsc()):
        paths[order] = folder / f"{len(paths)}.mtx"
        scipy.io.mmwrite(paths[order], matrix)
    return paths


def compare(path: Path, threads: int) -> tuple[float, float]:
    """SciPy's shortest time over ours, and our largest peak over the result's size."""
    runs: dict[str, list[list[float]]] = {"scipy": [], "sievegrad": []}
    for who in ROUNDS * list(runs):
        command = [sys.executable, "-c", READER, who, str(path)]
        env = workers.environment(threads) | workers.NO_BLAS_THREADS
        runs[who].append(json.loads(subprocess.check_output(command, env=env)))
    theirs, ours = min(runs["scipy"]), min(runs["sievegrad"])
    if not np.isclose(theirs[2], ours[2], rtol=1e-9):
        raise SystemExit(f"The two readers disagree on {path}.")
    return theirs[0] / ours[0], max(run[1] for run in runs["sievegrad"])


def measure() -> Section:
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for order, path in write_files(Path(scratch)).items():
            speeds, peaks = zip(*(compare(path, t) for t in THREAD_COUNTS), strict=True)
            found += [
                Target(f"Entries {order}: speed against SciPy", speeds, 1, "x"),
                Target(f"Entries {order}: peak memory over the result", peaks, 3, "x", True),
            ]
    return Section(target_table("Matrix Market to CSR", THREAD_COLUMNS, found), found)

"""A pretrained encoder's whole training step in PyTorch, sparsified against dense.

The model is sentence-transformers/all-MiniLM-L6-v2, a download of 90 MB, with its embeddings
frozen. A step is forward, a squared error, backward and fused AdamW, on 16 passages of 64 tokens.
All 36 linear layers are swapped. Attention, normalisation and dropout stay PyTorch's.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import workers
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

WORKER = (sys.executable, str(Path(__file__).with_name("encoder_worker.py")))
SETTINGS = workers.NO_BLAS_THREADS | {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
ROUNDS = 3
DENSE = {"plain": "Dense", "mkldnn": "Dense, mkldnn"}
SPARSE = {"csr": "CSR at 90 %", "bsr": "BSR at 90 %", "2:4": "2:4"}
MODES = {"dropout": "with dropout", "none": "without dropout"}


def race(threads: int) -> dict[tuple[str, str], float]:
    """The dense models get a process of their own, in which our threads never start."""
    with (
        workers.start(WORKER, threads, SETTINGS) as dense,
        workers.start(WORKER, threads, SETTINGS) as sparse,
    ):
        times = {(variant, mode): math.inf for mode in MODES for variant in DENSE | SPARSE}
        for variant, mode in [*times] * ROUNDS:
            worker = dense if variant in DENSE else sparse
            seconds = worker.time(f"{variant} {mode}", Path(), 0.01)
            times[variant, mode] = min(times[variant, mode], seconds)
    return times


def measure() -> Section:
    # First, since it downloads the model.
    output = subprocess.check_output([*WORKER, "gaps"], env=workers.environment(2) | SETTINGS)
    gaps = json.loads(output)
    gap = Target(
        "Largest gap, in millionths",
        [1e6 * gaps[v] for v in SPARSE],
        100,
        "",
        at_most=True,
        is_required=True,
    )
    runs = [race(threads) for threads in THREAD_COUNTS]
    speeds = [
        Target(
            f"{SPARSE[variant]}, {words}",
            [min(t[d, mode] for d in DENSE) / t[variant, mode] for t in runs],
            1.7,
            "x",
        )
        for mode, words in MODES.items()
        for variant in ("csr", "bsr")
    ]
    milliseconds = table(
        ["Step, ms", *(DENSE | SPARSE).values()],
        (
            [f"{column}, {words}", *(figure(1e3 * t[v, mode]) for v in DENSE | SPARSE)]
            for column, t in zip(THREAD_COLUMNS, runs, strict=True)
            for mode, words in MODES.items()
        ),
    )
    parts = (
        target_table("Speed of a step, against the faster dense", THREAD_COLUMNS, speeds),
        milliseconds,
        target_table("Outputs, against the masked dense encoder", [*SPARSE.values()], [gap]),
    )
    return Section("\n\n".join(parts), [*speeds, gap])

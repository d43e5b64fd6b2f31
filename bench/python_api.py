"""What the Python package costs beside C++ and PyTorch.

A small operation is one of a chain of a thousand products, sums and `tanh`s on eight elements,
forward and backward. The example is `train_sparse_mlp`, timed as a whole process.
"""

import math
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import layer
import workers
from operands import Layer
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, target_table

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/train_sparse_mlp.py"
IMPORT = (
    "import numpy, time; t = time.perf_counter(); import sievegrad; print(time.perf_counter() - t)"
)


def example_times(programs: Path, threads: int) -> tuple[float, float]:
    """The Python program's time over that of the C++ one, and their difference in accuracy."""
    commands = [sys.executable, str(EXAMPLE)], [str(programs / "train_sparse_mlp")]
    seconds, accuracy = [math.inf] * 2, [0.0] * 2
    for which in (0, 1, 0, 1):
        begun = time.perf_counter()
        output = subprocess.check_output(commands[which], env=workers.environment(threads))
        seconds[which] = min(seconds[which], time.perf_counter() - begun)
        accuracy[which] = float(output.split()[-1])
    return seconds[0] / seconds[1], 100 * abs(accuracy[0] - accuracy[1])


def shortest_times(folder: Path, threads: int, methods: list[str]) -> list[float]:
    with ExitStack() as stack:
        entrants = [
            stack.enter_context(
                workers.start(
                    workers.GRAPH_WORKER if "chain" in m else workers.TORCH_WORKER,
                    threads,
                    workers.NO_BLAS_THREADS,
                )
            )
            for m in methods
        ]
        rounds = [
            [
                worker.time(m, folder, layer.TURN_SECONDS)
                for m, worker in zip(methods, entrants, strict=True)
            ]
            for _ in range(layer.ROUNDS)
        ]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(programs: Path) -> Section:
    chains, bridges, examples, imports = [], [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        sparse = Layer(Path(scratch) / "layer", 90)
        shortest_times(sparse.folder, 1, ["bridge"])
        sparse.check("bridge")
        for threads in THREAD_COUNTS:
            ours, theirs = shortest_times(
                sparse.folder, threads, ["sievegrad chain", "torch chain"]
            )
            chains.append(theirs / ours)
            ours, *dense = shortest_times(
                sparse.folder, threads, ["bridge", "dense", "dense mkldnn"]
            )
            bridges.append(min(dense) / ours)
            examples.append(example_times(programs, threads))
            command, env = [sys.executable, "-c", IMPORT], workers.environment(threads)
            imports.append(min(float(subprocess.check_output(command, env=env)) for _ in range(5)))
    found = [
        Target("A small operation, against PyTorch", chains, 2, "x"),
        Target(
            "`sievegrad.torch.SparseLinear` at 90 %, against PyTorch's fastest dense",
            bridges,
            3.5,
            "x",
        ),
        Target(
            "The example's time, over that in C++", [e[0] for e in examples], 1.1, "x", at_most=True
        ),
        Target(
            "The example's accuracy, from that in C++",
            [e[1] for e in examples],
            0.1,
            " points",
            at_most=True,
            is_required=True,
        ),
        Target("Importing, after NumPy", [1e3 * s for s in imports], 100, " ms", at_most=True),
    ]
    return Section(target_table("Python", THREAD_COLUMNS, found), found)

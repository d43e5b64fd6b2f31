"""One layer step, forward and both gradients, against dense and sparse peers."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import workers
from plot import plot_speedups
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

BATCH, INPUTS, OUTPUTS = 256, 768, 3072
SPARSITIES = (50, 60, 70, 80, 90, 95, 98, 99)
PEER_SPARSITIES = (80, 90, 95, 99)
SPEEDUP_GOALS = {60: 1, 90: 4, 95: 7, 99: 18}
ROUNDS = 15
TURN_SECONDS = 0.05

OURS, OUR_DENSE = "sievegrad CSR", "sievegrad dense"
OTHER_LAYOUTS = "coo", "csc"
EIGEN_CSR, TORCH_CSR = "Eigen CSR", "PyTorch CSR"

# Seconds by contender and sparsity, where 0 is dense.
Times = dict[tuple[str, int], float]


@dataclass(frozen=True)
class Spelling:
    """One way to call a contender, which is credited with the fastest of its ways."""

    contender: str
    method: str
    sparsities: tuple[int, ...] = (0,)
    settings: dict[str, str] = field(default_factory=dict)


def spellings() -> list[Spelling]:
    found = [
        Spelling(OURS, "sievegrad sparse", SPARSITIES),
        *(Spelling(f"sievegrad {n.upper()}", f"sievegrad {n}", (90,)) for n in OTHER_LAYOUTS),
        Spelling(OUR_DENSE, "sievegrad dense"),
        Spelling("oneDNN", "onednn sgemm"),
        Spelling("oneDNN", "onednn matmul"),
        Spelling("OpenBLAS", "openblas"),
        Spelling("Eigen", "eigen dense"),
        Spelling("PyTorch", "dense"),
        Spelling("PyTorch mkldnn", "dense mkldnn"),
        Spelling(EIGEN_CSR, "eigen sparse", PEER_SPARSITIES),
        Spelling(TORCH_CSR, "csr mm", PEER_SPARSITIES),
        Spelling(TORCH_CSR, "csr mm reduce", PEER_SPARSITIES),
    ]
    # An OpenBLAS older than the processor does not pick its AVX-512 kernels by itself.
    if "avx512vl" in Path("/proc/cpuinfo").read_text():
        found.append(Spelling("OpenBLAS", "openblas", settings={"OPENBLAS_CORETYPE": "SkylakeX"}))
    return found


class Layer:
    """Operands in files that every contender reads, and the results that it must give."""

    def __init__(
        self,
        folder: Path,
        sparsity: int,
        stored: NDArray[np.bool_] | None = None,
        batch: int = BATCH,
    ) -> None:
        random = np.random.default_rng(sparsity)
        outputs, inputs = (OUTPUTS, INPUTS) if stored is None else stored.shape
        x = random.standard_normal((batch, inputs), np.float32)
        dy = random.standard_normal((batch, outputs), np.float32)
        uniform = random.random((outputs, inputs)) >= sparsity / 100
        self.stored = uniform if stored is None else stored
        w = random.standard_normal((outputs, inputs), np.float32) * self.stored
        self.expected = {"y": x @ w.T, "dx": dy @ w, "dw": (dy.T @ x)[self.stored]}
        self.folder = folder
        folder.mkdir()
        for name, floats in {"x": x, "dy": dy, "w": w, "values": w[self.stored]}.items():
            floats.tofile(folder / name)
        np.array([batch, inputs, outputs], np.int32).tofile(folder / "sizes")
        np.array([0, *self.stored.sum(axis=1).cumsum()], np.int32).tofile(folder / "offsets")
        self.stored.nonzero()[1].astype(np.int32).tofile(folder / "indices")

    def check(self, method: str) -> None:
        for name, expected in self.expected.items():
            file = self.folder / f"result_{name}"
            result = np.fromfile(file, np.float32)
            file.unlink()
            if name == "dw" and result.size == self.stored.size:
                result = result[self.stored.ravel()]
            np.testing.assert_allclose(result, expected.ravel(), atol=2e-3, err_msg=method)


def race(
    programs: Path, entered: list[Spelling], layer_for: Callable[[str, int], Layer], threads: int
) -> Times:
    """`layer_for` takes a contender and a sparsity."""
    times: Times = defaultdict(lambda: math.inf)
    with ExitStack() as stack:
        entrants = []
        for spelling in entered:
            in_torch = spelling.contender.startswith("PyTorch")
            command = workers.TORCH_WORKER if in_torch else [str(programs / "layer_worker")]
            # Every worker loads OpenBLAS, whose threads would spin beside the contender's.
            blas = {"OPENBLAS_NUM_THREADS": str(threads if spelling.method == "openblas" else 1)}
            worker = stack.enter_context(workers.start(command, threads, spelling.settings | blas))
            for sparsity in spelling.sparsities:
                layer = layer_for(spelling.contender, sparsity)
                worker.time(spelling.method, layer.folder, 0)
                layer.check(spelling.method)
                entrants.append((spelling, worker, sparsity, layer))
        for _ in range(ROUNDS):
            for spelling, worker, sparsity, layer in entrants:
                seconds = worker.time(spelling.method, layer.folder, TURN_SECONDS)
                key = spelling.contender, sparsity
                times[key] = min(times[key], seconds)
    return dict(times)


def fastest_dense(times: Times, but: str = "") -> float:
    return min(t for (name, sparsity), t in times.items() if sparsity == 0 and name != but)


def targets(races: list[Times]) -> list[Target]:
    found = [
        Target(
            f"{sparsity} % sparse, against the fastest dense",
            [fastest_dense(times) / times[OURS, sparsity] for times in races],
            goal,
            "x",
        )
        for sparsity, goal in SPEEDUP_GOALS.items()
    ]
    over_torch = [times[TORCH_CSR, 90] / times[OURS, 90] for times in races]
    gemm = [100 * fastest_dense(times, but=OUR_DENSE) / times[OUR_DENSE, 0] for times in races]
    found.append(Target("90 % sparse, against PyTorch's CSR autograd", over_torch, 5, "x"))
    found.append(Target("Dense, against the best library", gemm, 85, " %"))
    for name in map(str.upper, OTHER_LAYOUTS):
        ratios = [times[f"sievegrad {name}", 90] / times[OURS, 90] for times in races]
        found.append(
            Target(f"Time in {name} over that in CSR, at 90 %", ratios, 1.15, "x", at_most=True)
        )
    return found


def time_tables(races: list[Times]) -> list[str]:
    def milliseconds(times: Times, name: str, sparsity: int) -> str:
        return figure(1e3 * times[name, sparsity]) if (name, sparsity) in times else ""

    columns = list(zip(THREAD_COLUMNS, races, strict=True))
    dense = [name for name, sparsity in races[0] if sparsity == 0]
    return [
        table(
            ["Sparse step, ms", *(f"{sparsity} %" for sparsity in SPARSITIES)],
            (
                [f"{name}, {label}", *(milliseconds(times, name, s) for s in SPARSITIES)]
                for label, times in columns
                for name in (OURS, EIGEN_CSR, TORCH_CSR)
            ),
        ),
        table(
            ["Dense step, ms", *dense],
            (
                [label, *(milliseconds(times, name, 0) for name in dense)]
                for label, times in columns
            ),
        ),
    ]


def measure(programs: Path, docs: Path) -> Section:
    with tempfile.TemporaryDirectory() as scratch:
        layers = {s: Layer(Path(scratch) / str(s), s) for s in (0, *SPARSITIES)}
        races = [
            race(programs, spellings(), lambda _, s: layers[s], threads)
            for threads in THREAD_COUNTS
        ]
    panels = {
        label: {
            name: {s: fastest_dense(times) / times[name, s] for n, s in times if n == name}
            for name in (OURS, EIGEN_CSR, TORCH_CSR)
        }
        for label, times in zip(THREAD_COLUMNS, races, strict=True)
    }
    plot_speedups(panels, docs / "speedup.svg")
    found = targets(races)
    tables = [target_table("Speed of a step", THREAD_COLUMNS, found), *time_tables(races)]
    return Section("\n\n".join(tables), found)

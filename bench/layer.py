"""One layer step, forward and both gradients, against dense and sparse peers.

The weight is 3072 x 768 with a uniformly random pattern, and the batch of 256 is row-major. The
stack is a `Sequential` of four layers with ReLU between them, and a quarter of its time is set
against one dense step. The fastest dense step is the best of all the dense contenders, ours
included. The peers run like this:

- oneDNN: the faster of `sgemm` and the `matmul` primitive, on buffers allocated beforehand.
- OpenBLAS: the faster of its own choice of kernels and, with AVX-512, those for Skylake-X.
- Eigen: built with -march=native and OpenMP. For CSR, activations are transposed to one row per
  feature, and the transposed weight is built beforehand.
- MKL CSR: `mkl_sparse_s_mm` on the weight and its transpose, both optimised beforehand. MKL has no
  sampled product, so the weight's gradient is Eigen's.
- PyTorch: `linear`, and `linear(x.to_mkldnn(), w)`.
- PyTorch CSR: the faster of `torch.sparse.mm` with and without `reduce="sum"`.
"""

import math
import platform
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import workers
from operands import STACK_DEPTH, Layer, Stack
from plot import plot_speedups
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, figure, table, target_table

SPARSITIES = (50, 60, 70, 80, 90, 95, 98, 99)
PEER_SPARSITIES = (80, 90, 95, 99)
SPEEDUP_GOALS = {50: 1.45, 80: 3.4, 90: 6.2, 95: 11, 99: 33}
ROUNDS = 15
TURN_SECONDS = 0.05

OURS, OUR_DENSE = "sievegrad CSR", "sievegrad dense"
OTHER_LAYOUTS = "coo", "csc"
OUR_STACK = "sievegrad stack"
EIGEN_CSR, MKL_CSR, TORCH_CSR = "Eigen CSR", "MKL CSR", "PyTorch CSR"
SPARSE_CONTENDERS = OURS, EIGEN_CSR, MKL_CSR, TORCH_CSR

# Seconds by contender and sparsity, where 0 is dense.
Times = dict[tuple[str, int], float]


@dataclass(frozen=True)
class Spelling:
    """One way to call a contender, which is credited with the fastest of its ways."""

    contender: str
    method: str
    sparsities: tuple[int, ...] = (0,)
    settings: dict[str, str] = field(default_factory=dict)
    program: Path | None = None  # In place of our own worker.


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
    if platform.machine() == "x86_64":
        # The worker's other loops run on GCC's OpenMP, so MKL's must too.
        threading = {"MKL_THREADING_LAYER": "GNU"}
        found.append(Spelling(MKL_CSR, "mkl sparse", PEER_SPARSITIES, threading))
    # An OpenBLAS older than the processor does not pick its AVX-512 kernels by itself.
    if "avx512vl" in Path("/proc/cpuinfo").read_text():
        found.append(Spelling("OpenBLAS", "openblas", settings={"OPENBLAS_CORETYPE": "SkylakeX"}))
    return found


def race(
    programs: Path, entered: list[Spelling], layer_for: Callable[[str, int], Layer], threads: int
) -> Times:
    """`layer_for` takes a contender and a sparsity."""
    times: Times = defaultdict(lambda: math.inf)
    with ExitStack() as stack:
        entrants = []
        for spelling in entered:
            in_torch = spelling.contender.startswith("PyTorch")
            program = spelling.program or programs / "layer_worker"
            command = workers.TORCH_WORKER if in_torch else [str(program)]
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
    stacked = [STACK_DEPTH * fastest_dense(times) / times[OUR_STACK, 90] for times in races]
    over_libraries = [
        min(times[EIGEN_CSR, 90], times.get((MKL_CSR, 90), math.inf)) / times[OURS, 90]
        for times in races
    ]
    found += [
        Target("90 % sparse, for each layer of a stack of four with ReLU", stacked, 6, "x"),
        Target("90 % sparse, against PyTorch's CSR autograd", over_torch, 7, "x"),
        Target("90 % sparse, against the better of MKL and Eigen", over_libraries, 3.5, "x"),
        Target("Dense, against the best library", gemm, 85, " %"),
    ]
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
                for name in SPARSE_CONTENDERS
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


def measure(programs: Path, plots: Path) -> Section:
    with tempfile.TemporaryDirectory() as scratch:
        layers = {s: Layer(Path(scratch) / str(s), s) for s in (0, *SPARSITIES)}
        stack = Stack(Path(scratch) / "stack", 90)
        entered = [*spellings(), Spelling(OUR_STACK, "sievegrad stack", (90,))]
        races = [
            race(programs, entered, lambda n, s: stack if n == OUR_STACK else layers[s], threads)
            for threads in THREAD_COUNTS
        ]
    panels = {
        label: {
            name: {s: fastest_dense(times) / times[name, s] for n, s in times if n == name}
            for name in SPARSE_CONTENDERS
            if (name, 90) in times
        }
        for label, times in zip(THREAD_COLUMNS, races, strict=True)
    }
    plot_speedups(panels, plots / "speedup.svg")
    found = targets(races)
    one, two = races
    scaling = [
        Target(f"{s} % sparse", [one[OURS, s] / two[OURS, s]], 1.6, "x") for s in PEER_SPARSITIES
    ]
    tables = [
        target_table("Speed of a step", THREAD_COLUMNS, found),
        target_table("Two threads against one", ["Measured"], scaling),
        *time_tables(races),
    ]
    figures = {"Fastest dense step": [1e3 * fastest_dense(times) for times in races]}
    return Section("\n\n".join(tables), found + scaling, figures)

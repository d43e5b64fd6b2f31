"""The layer step with few zeros, a small batch, odd sizes, AVX2 alone or real patterns.

The dense peer is the best of oneDNN, OpenBLAS and our own kernels, each held to AVX2 by its own
setting where a row says so. The real patterns are pruned networks from Google's Deep Learning
Matrix Collection, each against as many entries spread uniformly over its shape.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import sievegrad as sg
from layer import OURS, Spelling, fastest_dense, race, spellings
from operands import BATCH, INPUTS, OUTPUTS, Layer
from report import THREAD_COLUMNS, THREAD_COUNTS, Section, Target, target_table

SMALL_BATCH = 32
SMALL_BATCH_GOALS = {50: 1.2, 70: 2, 90: 6}
# These lie on both sides of the densities at which the dense kernel takes over.
FEW_ZEROS = 1, 24, 26, 34, 36, 39, 41
ODD_SHAPE, ODD_BATCH = (1000, 777), 100
# The others are never the fastest in the standard case.
DENSE_PEERS = "sievegrad dense", "oneDNN", "OpenBLAS"
HELD_TO_AVX2 = {
    "SIEVEGRAD_SIMD": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def speedups(
    programs: Path,
    shape: tuple[int, int],
    batch: int,
    sparsities: tuple[int, ...],
    settings: dict[str, str] | None = None,
) -> dict[int, list[float]]:
    """Over the fastest dense, for each count of threads."""
    entered = [way for way in spellings() if way.contender in DENSE_PEERS]
    entered.append(Spelling(OURS, "sievegrad sparse", sparsities))
    entered = [replace(way, settings=settings or way.settings) for way in entered]
    draws = np.random.default_rng(0).random(shape)
    with tempfile.TemporaryDirectory() as scratch:
        layers = {
            s: Layer(Path(scratch) / str(s), s, draws >= s / 100, batch) for s in (0, *sparsities)
        }
        races = [race(programs, entered, lambda _, s: layers[s], n) for n in THREAD_COUNTS]
    return {s: [fastest_dense(times) / times[OURS, s] for times in races] for s in sparsities}


def worst(by_sparsity: dict[int, list[float]]) -> list[float]:
    return [min(figures) for figures in zip(*(by_sparsity[s] for s in FEW_ZEROS), strict=True)]


def measure(programs: Path) -> Section:
    usual = speedups(programs, (OUTPUTS, INPUTS), BATCH, (*FEW_ZEROS, 90))
    small = speedups(programs, (OUTPUTS, INPUTS), SMALL_BATCH, (*FEW_ZEROS, *SMALL_BATCH_GOALS))
    wide = speedups(programs, (INPUTS, OUTPUTS), BATCH, (90,))
    odd = speedups(programs, ODD_SHAPE, ODD_BATCH, (90,))
    kept = [100 * own / standard for own, standard in zip(odd[90], usual[90], strict=True)]
    found = [
        Target(f"Batch {BATCH}, the worst from 1 to 40 % sparse", worst(usual), 0.85, "x"),
        Target(f"Batch {SMALL_BATCH}, the worst from 1 to 40 % sparse", worst(small), 0.7, "x"),
        *(
            Target(f"Batch {SMALL_BATCH}, {sparsity} % sparse", small[sparsity], goal, "x")
            for sparsity, goal in SMALL_BATCH_GOALS.items()
        ),
        Target(f"{INPUTS} x {OUTPUTS} at batch {BATCH}, 90 % sparse", wide[90], 5, "x"),
        Target("1000 x 777 at batch 100, 90 % sparse: share of the standard gain", kept, 75, " %"),
    ]
    if "avx2" in Path("/proc/cpuinfo").read_text():
        held = speedups(programs, (OUTPUTS, INPUTS), BATCH, (90,), HELD_TO_AVX2)
        found.append(Target(f"Batch {BATCH}, 90 % sparse, all held to AVX2", held[90], 4.5, "x"))
    return Section(target_table("Against the fastest dense", THREAD_COLUMNS, found), found)


def against_uniform(programs: Path, real: NDArray[np.bool_]) -> list[float]:
    shuffled = np.random.default_rng(0).permutation(real.ravel()).reshape(real.shape)
    patterns = {"real": real, "uniform": shuffled}
    entered = [Spelling(name, "sievegrad sparse") for name in patterns]
    with tempfile.TemporaryDirectory() as scratch:
        layers = {name: Layer(Path(scratch) / name, 0, stored) for name, stored in patterns.items()}
        races = [race(programs, entered, lambda name, _: layers[name], n) for n in THREAD_COUNTS]
    return [times["real", 0] / times["uniform", 0] for times in races]


def real_patterns(folder: Path) -> dict[str, NDArray[np.bool_]]:
    files = sorted(folder.glob("*.smtx"))
    if not files:
        raise SystemExit(f"{folder} has no .smtx file.")
    return {f.stem: sg.ones_like(sg.io.read_matrix(f)).to_dense().numpy() != 0 for f in files}


def measure_patterns(programs: Path, folder: Path) -> Section:
    found = [
        Target(f"`{name}`", against_uniform(programs, stored), 1.2, "x", True)
        for name, stored in real_patterns(folder).items()
    ]
    return Section(target_table("Time over a uniform pattern's", THREAD_COLUMNS, found), found)

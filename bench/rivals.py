"""The layer step against other builds of it, such as that of an earlier commit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from layer import OURS, SPEEDUP_GOALS, Spelling, fastest_dense, race, spellings
from operands import BATCH, INPUTS, OUTPUTS, Layer
from report import THREAD_COUNTS, figure, table, threads_label
from shapes import DENSE_PEERS, SMALL_BATCH, SMALL_BATCH_GOALS, real_patterns


def cases(dlmc: Path | None) -> Iterator[tuple[str, NDArray[np.bool_], int]]:
    draws = 100 * np.random.default_rng(0).random((OUTPUTS, INPUTS))
    for batch, sparsities in (BATCH, SPEEDUP_GOALS), (SMALL_BATCH, SMALL_BATCH_GOALS):
        for sparsity in sparsities:
            yield f"Batch {batch}, {sparsity} %", draws >= sparsity, batch
    yield f"{INPUTS} x {OUTPUTS}, 90 %", draws.T >= 90, BATCH
    for name, stored in real_patterns(dlmc).items() if dlmc else ():
        yield name, stored, BATCH


def compare(programs: Path, rivals: list[Path], dlmc: Path | None) -> str:
    """Each rival is a program that answers "sievegrad sparse" as `layer_worker` does."""
    sparse = [Spelling(OURS, "sievegrad sparse", (1,))]
    sparse += [Spelling(str(path), "sievegrad sparse", (1,), program=path) for path in rivals]
    entered = [*sparse, *(way for way in spellings() if way.contender in DENSE_PEERS)]

    def rows(name: str, stored: NDArray[np.bool_], batch: int) -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory() as scratch:
            layer = Layer(Path(scratch) / "layer", 0, stored, batch)
            for threads in THREAD_COUNTS:
                times = race(programs, entered, lambda *_: layer, threads)
                seconds = [fastest_dense(times), *(times[way.contender, 1] for way in sparse)]
                yield [f"{name}, {threads_label(threads)}", *(figure(1e6 * s) for s in seconds)]

    header = ["Step, µs", "Fastest dense", *(way.contender for way in sparse)]
    return table(header, [row for case in cases(dlmc) for row in rows(*case)])

"""Multigrid against PyAMG, and eigenpairs against SciPy's shift-invert, on one thread.

Times include all set-up, and iterations end at a relative residual of 1e-10. Each peer runs at its
defaults, and at the fastest settings that we found.
"""

import json
import math
import time
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.typing import NDArray

import sievegrad as sg
import workers
from report import Section, Target, figure, table, target_table

ROUNDS, TOLERANCE, PAIRS = 3, 1e-10, 10
PRECISION = 1e-14  # What our eigsh iterates to.
OURS = "sievegrad"
Work = Callable[[], NDArray[np.float64]]

# Each peer runs at its defaults, and at the fastest settings that we found.
LEAN = {"improve_candidates": None}
ONE_SWEEP = LEAN | {
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
}
PYAMG_SETTINGS: dict[str, Mapping[str, Any]] = {
    "PyAMG": {},
    "PyAMG, candidates as given": LEAN,
    "PyAMG, one sweep": ONE_SWEEP,
    "PyAMG, one sweep, local weights": ONE_SWEEP | {"smooth": ("jacobi", {"weighting": "local"})},
}


def poisson(*sides: int) -> Any:
    line = partial(scipy.sparse.diags_array, [-1.0, 2.0, -1.0], offsets=[-1, 0, 1])
    matrix = reduce(scipy.sparse.kronsum, (line(shape=(n, n)) for n in sides)).tocsr()
    matrix.eliminate_zeros()
    return matrix


def race(works: Mapping[str, Work]) -> dict[str, float]:
    """The shortest times, once the results agree. Ours include `from_scipy`, so no plan is kept."""
    wanted = works[OURS]()
    for name, work in works.items():
        np.testing.assert_allclose(work(), wanted, atol=1e-7 * abs(wanted).max(), err_msg=name)
    times = dict.fromkeys(works, math.inf)
    for name in [*works] * ROUNDS:
        begun = time.perf_counter()
        works[name]()
        times[name] = min(times[name], time.perf_counter() - begun)
    return times


def race_multigrid(*sides: int) -> dict[str, float]:
    import pyamg

    a = poisson(*sides)
    b = np.random.default_rng(0).standard_normal(a.shape[0])

    def ours() -> Any:
        solver = sg.linalg.Solver(
            sg.from_scipy(a), method="cg", preconditioner="amg", tolerance=TOLERANCE
        )
        return solver.solve(sg.tensor(b)).numpy()

    def theirs(settings: Mapping[str, Any]) -> Any:
        return pyamg.smoothed_aggregation_solver(a, **settings).solve(b, tol=TOLERANCE, accel="cg")

    return race({OURS: ours} | {name: partial(theirs, x) for name, x in PYAMG_SETTINGS.items()})


def race_eigenpairs(*sides: int) -> dict[str, float]:
    a = poisson(*sides).tocsc()

    def summary(values: Any, vectors: Any) -> Any:
        """Free of the vectors' signs."""
        return np.r_[np.sort(values) / values.max(), (vectors**2).sum(1) * len(vectors) / PAIRS]

    def ours() -> Any:
        return summary(*(x.numpy() for x in sg.linalg.eigsh(sg.from_scipy(a), PAIRS)))

    def plain() -> Any:
        return summary(*scipy.sparse.linalg.eigsh(a, PAIRS, sigma=0))

    def tuned() -> Any:
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factors = scipy.sparse.linalg.splu(a, "MMD_AT_PLUS_A", **symmetric)
        inverse = scipy.sparse.linalg.LinearOperator(a.shape, factors.solve, dtype=float)
        return summary(*scipy.sparse.linalg.eigsh(a, PAIRS, sigma=0, OPinv=inverse, tol=PRECISION))

    return race({OURS: ours, "SciPy": plain, "SciPy, symmetric SuperLU": tuned})


RACES = {
    "CG with multigrid, set-up included, on 500^2": (partial(race_multigrid, 500, 500), 2),
    "The same on 50^3": (partial(race_multigrid, 50, 50, 50), 2),
    "The 10 smallest eigenpairs on 316 x 317": (partial(race_eigenpairs, 316, 317), 1.5),
}


def measure() -> Section:
    found, rows = [], []
    for title, times in workers.run_script(__file__, 1).items():
        best_peer = min(seconds for name, seconds in times.items() if name != OURS)
        found.append(Target(title, [best_peer / times[OURS]], RACES[title][1], "x"))
        rows += [[title, name, figure(1e3 * seconds)] for name, seconds in times.items()]
    speedups = target_table("Poisson's equation, against the fastest peer", ["1 thread"], found)
    return Section(f"{speedups}\n\n{table(['Work', 'Library', 'ms'], rows)}", found)


if __name__ == "__main__":
    print(json.dumps({title: run() for title, (run, _) in RACES.items()}))

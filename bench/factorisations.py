"""Sparse Cholesky against CHOLMOD, log-determinants, and dense LU against NumPy.

Each step factorises new values on a kept pattern, solves, and solves the adjoint system. CHOLMOD
runs supernodally on OpenBLAS, with the better of its orderings and its analysis kept.
"""

import functools
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import sievegrad as sg
import workers
from report import Section, Target, figure, table, target_table

ROUNDS, DENSE_SIDE = 5, 1000
Entrant = tuple[list[str], str, int, dict[str, str]]  # Command, method, threads and settings.


def poisson(*sides: int) -> Any:
    chains = (sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in sides)
    matrix = sp.csr_array(functools.reduce(sp.kronsum, chains))
    matrix.eliminate_zeros()
    return matrix


def elasticity(length: int, height: int) -> Any:
    """Plane stress on square elements of random stiffness, clamped along one edge."""
    corners, element = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.zeros((8, 8))
    signs, material = 2 * corners - 1, np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]])
    for point in signs / math.sqrt(3):
        strain = np.zeros((3, 8))
        dx, dy = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain[0, 0::2], strain[1, 1::2], strain[2, 0::2], strain[2, 1::2] = dx, dy, dy, dx
        element += strain.T @ material @ strain
    cells = np.indices((length, height)).reshape(2, -1).T
    nodes = (cells[:, None] + corners) @ [height + 1, 1]
    unknowns = (2 * nodes[..., None] + [0, 1]).reshape(-1, 8)
    stiffness = np.random.default_rng(0).uniform(0.1, 1, (len(cells), 1))
    places = unknowns.repeat(8, 1).ravel(), np.tile(unknowns, 8).ravel()
    whole = sp.csr_array(((stiffness * element.ravel()).ravel(), places))
    return sp.csr_array(whole + whole.T)[2 * (height + 1) :, 2 * (height + 1) :]


def write_system(folder: Path, matrix: Any) -> None:
    folder.mkdir()
    matrix.sort_indices()
    b, seed = np.random.default_rng(0).standard_normal((2, matrix.shape[0]))
    for name, floats in {"values": matrix.data, "b": b, "seed": seed}.items():
        floats.tofile(folder / name)
    for name, integers in {"offsets": matrix.indptr, "indices": matrix.indices}.items():
        integers.astype(np.int32).tofile(folder / name)


def work_of(method: str, folder: Path) -> Callable[[], dict[str, Any]]:
    """One step of a contender that runs in Python. It returns its results by name."""
    if " " in method:
        name, function = method.split()
        random = np.random.default_rng(0)
        matrix = np.linalg.qr(random.standard_normal((DENSE_SIDE, DENSE_SIDE)))[0]
        operands: list[Any] = [matrix, matrix[0] + 1][: 2 if function == "solve" else 1]
        library: Any = np if name == "numpy" else sg
        if library is sg:
            operands = [sg.tensor(x) for x in operands]
        return lambda: {"y": getattr(library.linalg, function)(*operands)}
    offsets, indices = (np.fromfile(folder / name, np.int32) for name in ("offsets", "indices"))
    values, b, seed = (np.fromfile(folder / name) for name in ("values", "b", "seed"))
    a = sg.from_scipy(sp.csr_array((values, indices, offsets))).requires_grad_()
    load, weights = sg.tensor(b), sg.tensor(seed)

    def factorise() -> dict[str, Any]:
        sg.linalg.Solver(a, method="cholesky")
        return {}

    def solve() -> dict[str, Any]:
        x = sg.linalg.solve(a, load, method="cholesky")
        return {"x": x, "da": sg.autograd.grad(x, a, weights)[0].values()}

    def logdet() -> dict[str, Any]:
        value = sg.logdet(a)
        return {"logdet": value, "da": sg.autograd.grad(value, a)[0].values()}

    return {"factorise": factorise, "solve": solve, "logdet": logdet}[method]


def serve() -> None:
    work = None
    for request in map(json.loads, sys.stdin):
        if work is None:
            folder = Path(request["folder"])
            work = work_of(request["method"], folder)
            for name, result in work().items():
                array = result.detach().numpy() if isinstance(result, sg.Tensor) else result
                np.ravel(array).tofile(folder / f"result_{name}")
        times: list[float] = []
        while sum(times) <= request["budget"]:
            begun = time.perf_counter()
            work()
            times.append(time.perf_counter() - begun)
        print(min(times), flush=True)


def in_python(method: str, threads: int = 1) -> Entrant:
    return [sys.executable, __file__], method, threads, {}


def race(folder: Path, entrants: dict[str, Entrant], compared: str = "") -> dict[str, float]:
    """Shortest times, after the results that are named in `compared` have been found to agree."""
    times = dict.fromkeys(entrants, math.inf)
    with ExitStack() as stack:
        started, expected = [], dict[str, Any]()
        for name, (command, method, threads, settings) in entrants.items():
            start = workers.start(command, threads, workers.NO_BLAS_THREADS | settings)
            worker = stack.enter_context(start)
            started.append((name, method, worker))
            worker.time(method, folder, 0)
            for result in compared.split():
                got = np.fromfile(folder / f"result_{result}")
                want = expected.setdefault(result, got)
                np.testing.assert_allclose(got, want, atol=1e-7 * abs(want).max(), err_msg=name)
        for name, method, worker in started * ROUNDS:
            times[name] = min(times[name], worker.time(method, folder, 0.05))
    return times


def cholmod_entrants(programs: Path) -> dict[str, Entrant]:
    # An OpenBLAS that is older than the processor falls back to slow kernels, unless it is told.
    kernels = {"avx512": ["SkylakeX"], "avx2": ["Haswell"]}.get(sg.simd_target(), [])
    choices = [{}, *({"OPENBLAS_CORETYPE": name} for name in kernels)]
    # CHOLMOD asks OpenMP for four threads, whatever OMP_NUM_THREADS says.
    return {
        " ".join(["CHOLMOD", ordering, *choice.values()]): (
            [str(programs / "cholmod_worker")],
            ordering,
            1,
            choice | {"OMP_THREAD_LIMIT": "1"},
        )
        for ordering in ("amd", "metis")
        for choice in choices
    }


def check_logdet(folder: Path, side: int) -> None:
    """The eigenvalues of Poisson's matrix are known, and the gradient's diagonal holds its 4s."""
    waves = 2 - 2 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1))
    spectrum = np.add.outer(waves, waves)
    trace = np.fromfile(folder / "result_da")[np.fromfile(folder / "values") == 4].sum()
    found = np.fromfile(folder / "result_logdet")[0], trace
    np.testing.assert_allclose(found, (np.log(spectrum).sum(), (1 / spectrum).sum()), rtol=1e-9)


def measure(programs: Path) -> Section:
    found, rows = [], []

    def record(work: str, times: dict[str, float], ours: str, peer: str) -> float:
        rows.append([work, figure(1e3 * times[ours]), figure(1e3 * times[peer]), peer])
        return times[peer] / times[ours]

    with tempfile.TemporaryDirectory() as scratch:
        systems = {
            "2D elasticity, 60,000 unknowns": elasticity(300, 99),
            "Poisson on 30³": poisson(30, 30, 30),
        }
        for name, matrix in systems.items():
            write_system(folder := Path(scratch) / name, matrix)
            peers = cholmod_entrants(programs)
            times = race(folder, peers | {"ours": in_python("solve")}, "x da")
            work = f"Factors, solve and adjoint: {name}"
            ratio = record(work, times, "ours", min(peers, key=times.__getitem__))
            found.append(Target(f"{work}, against CHOLMOD", [ratio], 1, "x"))

        write_system(folder := Path(scratch) / "logdet", poisson(317, 317))
        times = race(folder, {"ours": in_python("logdet"), "A `Solver`": in_python("factorise")})
        check_logdet(folder, 317)
        work = "`logdet` with its gradient: Poisson on 317²"
        ratio = 1 / record(work, times, "ours", "A `Solver`")
        found.append(Target(work, [ratio], 4, " factorisations", at_most=True))

        write_system(folder := Path(scratch) / "threads", poisson(40, 40, 40))
        times = race(
            folder, {"ours": in_python("factorise", 2), "1 thread": in_python("factorise")}
        )
        work = "A `Solver` on two threads: Poisson on 40³"
        found.append(Target(work, [record(work, times, "ours", "1 thread")], 1.5, "x"))

        for function in "solve", "det", "inv":
            pair = {"NumPy": in_python(f"numpy {function}"), "ours": in_python(f"ours {function}")}
            work = f"Dense `{function}`, {DENSE_SIDE:,} rows"
            record(work, race(folder, pair, "y"), "ours", "NumPy")
    milliseconds = table(["ms", "sievegrad", "Compared with", "Which is"], rows)
    return Section(
        f"{target_table('Factorisations', ['Measured'], found)}\n\n{milliseconds}", found
    )


if __name__ == "__main__":
    serve()

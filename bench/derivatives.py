"""Sparse Jacobians and Hessians against CasADi's, and what they and a jvp cost in evaluations.

Each measurement runs in a process of its own, so that it starts with no memory and no plans.

Bratu's residual is A u - exp(u) in float64 for the five-point Laplacian A, written once with a CSR
matrix and once with slices. The Hessian is that of its energy. A first result includes the set-up.
CasADi runs on its own interpreter, as its graph of matrices (MX) and of scalars (SX).
"""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import sievegrad as sg
import workers
from report import Section, Target, figure, table, target_table

SMALL, LARGE = 317, 1000  # Sides of the grid, for 100,000 and a million unknowns.
ROUNDS, PROCESSES = 4, 3
FORMS = {"matrix": "With a matrix", "slices": "With slices"}
Function = Callable[[sg.Tensor], sg.Tensor]


def shortest(work: Callable[[], object]) -> float:
    """Of the calls that fill a twentieth of a second."""
    times: list[float] = []
    while sum(times) < 0.05:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(works: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The shortest times. The works take turns, so that each meets the machine in every state."""
    times = dict.fromkeys(works, math.inf)
    for name in [*works] * ROUNDS:
        times[name] = min(times[name], shortest(works[name]))
    return times


def laplacian(side: int) -> Any:
    chain = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(chain, chain))


def point(side: int) -> Any:
    return np.random.default_rng(0).standard_normal(side * side)


def bratu(form: str, side: int) -> tuple[Function, Function]:
    """The residual, and the energy whose gradient that is."""
    a = sg.from_scipy(laplacian(side)) if form == "matrix" else None

    def diffusion(u: sg.Tensor) -> sg.Tensor:
        if a is not None:
            return a @ u
        g = sg.nn.functional.pad(u.reshape(side, side), (1, 1, 1, 1))
        return (
            4 * g[1:-1, 1:-1] - g[2:, 1:-1] - g[:-2, 1:-1] - g[1:-1, 2:] - g[1:-1, :-2]
        ).flatten()

    return lambda u: diffusion(u) - u.exp(), lambda u: (u * diffusion(u)).sum() / 2 - u.exp().sum()


def check(matrix: Any, side: int) -> None:
    if abs(matrix - laplacian(side) + scipy.sparse.diags_array(np.exp(point(side)))).max() > 1e-9:
        raise SystemExit("A Jacobian or a Hessian is wrong.")


def resident_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1e3


def ours(form: str, side: int, order: str) -> dict[str, float]:
    (residual, energy), u = bratu(form, side), sg.from_numpy(point(side)).clone()
    f = residual if order == "jacobian" else energy
    kind = sg.autograd.SparseJacobian if order == "jacobian" else sg.autograd.SparseHessian
    Path("/proc/self/clear_refs").write_text("5")  # This starts a new peak.
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    derivative = kind(f, u)
    matrix = derivative(u)
    found = {"first": time.perf_counter() - start, "memory": resident_megabytes("VmHWM") - before}
    check(matrix.to_scipy(), side)
    direction = sg.randn_like(u)
    works: dict[str, Callable[[], object]] = {
        "evaluation": lambda: f(u),
        "jvp": lambda: sg.func.jvp(f, (u,), (direction,)),
        "matrix": lambda: derivative(u),
        "set-up": lambda: kind(f, u),
    }
    return found | in_turns(works)


def casadis(form: str, side: int, order: str) -> dict[str, float]:
    """Its `form` is MX, a graph of matrices that is quick to build, or SX, a graph of scalars."""
    import casadi

    a, x = casadi.DM(scipy.sparse.csc_matrix(laplacian(side))), casadi.DM(point(side))
    start = time.perf_counter()
    u = getattr(casadi, form).sym("u", side * side)
    if order == "jacobian":
        symbolic = casadi.jacobian(a @ u - casadi.exp(u), u)
    else:
        symbolic = casadi.hessian(casadi.dot(u, a @ u) / 2 - casadi.sum1(casadi.exp(u)), u)[0]
    function = casadi.Function("derivative", [u], [symbolic])
    matrix = function(x)
    first = time.perf_counter() - start
    check(matrix.sparse(), side)
    # A buffer spares the call its conversions.
    given, values = point(side), np.empty(matrix.nnz())
    buffer, run = function.buffer()
    buffer.set_arg(0, memoryview(given))
    buffer.set_res(0, memoryview(values.data))
    return {"first": first, "matrix": in_turns({"call": run})["call"]}


def model_jvps() -> dict[str, float]:
    """The demo's model, on a batch, in evaluations."""
    sizes = (784, 1024), (1024, 1024)
    hidden = [
        part for size in sizes for part in (sg.nn.SparseLinear(*size, sparsity=0.9), sg.nn.ReLU())
    ]
    model, x = sg.nn.Sequential(*hidden, sg.nn.Linear(1024, 10)), sg.randn(256, 784)
    own = {name: p.detach() for name, p in model.named_parameters()}
    steps = {name: p.clone() for name, p in own.items()}
    works: dict[str, Callable[[], object]] = {
        "evaluation": lambda: model(x),
        "input": lambda: sg.func.jvp(model, (x,), (dx,)),
        "parameters": lambda: sg.func.jvp(
            lambda p: sg.func.functional_call(model, p, x), (own,), (steps,)
        ),
    }
    dx = sg.randn_like(x)
    with sg.no_grad():
        return in_turns(works)


def apart(*arguments: object) -> dict[str, float]:
    command = [sys.executable, __file__, json.dumps(arguments)]
    env = workers.environment(1) | workers.NO_BLAS_THREADS
    runs = [json.loads(subprocess.check_output(command, env=env)) for _ in range(PROCESSES)]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def measure() -> Section:
    small, large = (
        [apart("ours", form, side, "jacobian") for form in FORMS] for side in (SMALL, LARGE)
    )
    hessians = [apart("ours", form, SMALL, "hessian") for form in FORMS]
    peers = {
        form: [apart("casadis", form, SMALL, order) for order in ("jacobian", "hessian")]
        for form in ("MX", "SX")
    }
    model = apart("model_jvps")

    def evaluations(title: str, key: str, goal: float) -> Target:
        return Target(title, [x[key] / x["evaluation"] for x in small], goal, "", at_most=True)

    def growth(title: str, key: str) -> Target:
        ratios = [big[key] / x[key] for x, big in zip(small, large, strict=True)]
        return Target(f"{title}, at ten times the size", ratios, 12, "x", at_most=True)

    soonest = min(jacobian["first"] for jacobian, _ in peers.values())
    bratus = [
        evaluations("A Jacobian, in evaluations", "matrix", 12),
        evaluations("Its pattern and colours", "set-up", 100),
        evaluations("A `jvp`", "jvp", 3),
        growth("A Jacobian's time", "matrix"),
        growth("The set-up's time", "set-up"),
        growth("The memory of both", "memory"),
        Target(
            "The first Jacobian, against CasADi's", [soonest / x["first"] for x in small], 3, "x"
        ),
    ]
    models = [
        Target(f"A `jvp` in its {name}", [model[name] / model["evaluation"]], 3, "", at_most=True)
        for name in ("input", "parameters")
    ]
    contenders = {
        **{title: pair for title, *pair in zip(FORMS.values(), small, hessians, strict=True)},
        **{f"CasADi's {form}": pair for form, pair in peers.items()},
    }
    milliseconds = table(
        ["ms", "First Jacobian", "Each later one", "First Hessian", "Each later one"],
        (
            [title, *(figure(1e3 * x[key]) for x in pair for key in ("first", "matrix"))]
            for title, pair in contenders.items()
        ),
    )
    tables = [
        target_table("Bratu's residual, 100,000 unknowns", list(FORMS.values()), bratus),
        milliseconds,
        target_table("The demo's model", ["Evaluations"], models),
    ]
    quickest = min(jacobian["matrix"] for jacobian, _ in peers.values())
    figures = {"Each later Jacobian, against CasADi's": [quickest / x["matrix"] for x in small]}
    return Section("\n\n".join(tables), [*bratus, *models], figures)


if __name__ == "__main__":
    sg.set_num_threads(1)
    name, *rest = json.loads(sys.argv[1])
    measurements: dict[str, Callable[..., dict[str, float]]] = {
        "ours": ours,
        "casadis": casadis,
        "model_jvps": model_jvps,
    }
    print(json.dumps(measurements[name](*rest)))

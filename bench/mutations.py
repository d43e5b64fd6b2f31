"""Plants faults in right gradients, and counts the verdicts of our checker and of PyTorch's.

The functions are the command's built-in cases, and solves with the matrices of a folder. Each is
checked in other units, which change its inputs and its outputs by factors from 1e-12 to 1e12.

A fault drops a gradient, doubles it, raises it by 5 %, changes its sign or moves it to a neighbour,
in one entry or in all. PyTorch's checker runs with its default tolerances, on the float64 cases
that are small enough for it.
"""

import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sievegrad as sg
from report import Section, Target, table, target_table

UNITS = (1e-12, 1e-6, 1.0, 1e6, 1e12)
FACTORS = {"dropped": 0.0, "doubled": 2.0, "5 % high": 1.05, "wrong sign": -1.0}
FAULTS = list(itertools.product([*FACTORS, "moved"], ["one entry", "all entries"]))
FREE_ENTRIES = 8  # Of a matrix, in the checks that PyTorch's checker can take too.
MOST_FOR_PYTORCH = 10_000  # Entries of the Jacobian, all of which it forms.
MOST_TO_SOLVE = 100_000  # Entries of a matrix.

Function = Callable[..., Any]
Change = Callable[[Any], Any]


@dataclass(frozen=True)
class Problem:
    """A function of one vector of entries, and the point at which it is checked."""

    name: str
    function: Function
    point: sg.Tensor
    fast_mode: bool
    faults: list[tuple[str, str]]


def flattened(function: Function, inputs: list[sg.Tensor]) -> tuple[Function, sg.Tensor]:
    """The function, in its own layouts, between two vectors of present, stored entries."""
    strided, vectors = sg.sparse.as_sparse_gradcheck(lambda *form: form)(
        function, inputs, masked=True
    )
    sizes = [len(vector) for vector in vectors]
    return lambda x: strided(*x.split(sizes)), sg.cat(list(vectors)).detach()


def in_units(function: Function, x: sg.Tensor, rng: np.random.Generator) -> tuple[Function, Any]:
    inner, outer = (float(unit) for unit in rng.choice(UNITS, 2))
    return lambda x: function(x / inner) * outer, x * inner


def builtin_problems(rng: np.random.Generator) -> Iterator[Problem]:
    names: Any = sg._core._builtin_case_names()
    for (number, (name, layouts)), repeat in itertools.product(enumerate(names), range(3)):
        layout, dtype = str(rng.choice(layouts)), sg.float32 if repeat == 2 else sg.float64
        case: Any = sg._core._builtin_case(number, layout, int(rng.integers(1, 2**31)))
        inputs = [x.detach().to(dtype).requires_grad_() for x in case[1]]
        function, x = flattened(lambda *inputs, call=case[0]: call(inputs), inputs)
        # On a kink another gradient may be right too, so faults are planted off zeros and ties.
        apart = x + sg.tensor(rng.uniform(0.01, 0.05, len(x)), dtype=dtype)
        faults = [FAULTS[k] for k in rng.permutation(len(FAULTS))[:5]]
        fast = (number + repeat) % 2 == 1
        yield Problem(f"{name}, {layout}", *in_units(function, x, rng), fast, [])
        yield Problem(f"{name}, {layout}", *in_units(function, apart, rng), fast, faults)


def solve_with(a: sg.Tensor, b: sg.Tensor, free: Any) -> tuple[Function, sg.Tensor]:
    values, places = a.values(), (sg.tensor(free),)
    return lambda x: sg.linalg.solve(a.with_values(values.index_put(places, x)), b), values[places]


def solve_problems(folder: Path, rng: np.random.Generator) -> Iterator[Problem]:
    for path in sorted(folder.glob("*.mtx")):
        try:
            a = sg.io.read_matrix(path, layout=sg.sparse_csr, dtype=sg.float64)
            entries = a.values().numpy().nonzero()[0]
            if len(entries) > MOST_TO_SOLVE:
                print(f"Left out: {path.name}: thousands of its solves take too long.")
                continue
            b = a @ sg.tensor(rng.uniform(1, 2, a.shape[1]))
            sg.linalg.solve(a, b)
        except sg.Error as error:  # Complex, rectangular or singular.
            print(f"Left out: {path.name}: {error}")
            continue
        is_large = len(entries) > MOST_TO_SOLVE / 10
        for fast in False, True:
            some = solve_with(a, b, rng.choice(entries, FREE_ENTRIES, replace=False))
            faults = FAULTS[4 * fast : 4 * fast + 2] if is_large else FAULTS
            yield Problem(path.stem, *in_units(*some, rng), fast, faults)
        whole = in_units(*solve_with(a, b, entries), rng)
        yield Problem(f"{path.stem}, whole", *whole, True, [] if is_large else FAULTS[::2])


def fault_of(kind: str, extent: str, gradient: Any, rng: np.random.Generator) -> Change | None:
    """What the fault does to a gradient. None if it would leave this one as it is."""
    # A gradient this far below the others is the rounding error of a zero.
    nonzero = np.flatnonzero(
        abs(gradient) > 1e4 * np.finfo(gradient.dtype).eps * abs(gradient).max()
    )
    if len(nonzero) == 0:
        return None
    entry = rng.choice(nonzero)
    order, factors = np.arange(len(gradient)), np.ones_like(gradient)
    if kind != "moved":
        factors[entry if extent == "one entry" else slice(None)] = FACTORS[kind]
    elif extent == "one entry":
        order[[entry, entry - 1]] = order[[entry - 1, entry]]
    else:
        order = np.roll(order, 1)
    if np.all(abs(gradient[order] * factors - gradient)[nonzero] < 0.04 * abs(gradient[nonzero])):
        return None
    return lambda gradient: gradient[order] * factors


def planted(function: Function, change: Change) -> Function:
    class Planted(sg.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            return inputs[0].clone()

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return sg.tensor(change(grads[0].numpy()))

    return lambda x: function(Planted.apply(x))


def pytorchs_verdict(function: Function, x: sg.Tensor) -> str:
    """Of `torch.autograd.gradcheck` on the whole Jacobian, with its default tolerances."""
    import torch

    class Bridged(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any) -> Any:
            with sg.enable_grad():
                ctx.x = sg.tensor(x.detach().numpy(), requires_grad=True)
                ctx.y = function(ctx.x)
            return torch.tensor(ctx.y.detach().numpy())

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            seed = sg.tensor(grads[0].numpy())
            return torch.tensor(sg.autograd.grad(ctx.y, ctx.x, seed, retain_graph=True)[0].numpy())

    def repeatable(x: Any) -> Any:
        sg.manual_seed(0)
        return Bridged.apply(x)

    leaf = torch.tensor(x.numpy(), requires_grad=True)
    try:
        passed = torch.autograd.gradcheck(repeatable, leaf, raise_exception=False)
    except sg.Error:  # Its step of 1e-6 left the function's domain.
        passed = False
    return "passed" if passed else "failed"


def study(problems: Iterator[Problem], rng: np.random.Generator) -> dict[str, Counter[str]]:
    """The verdicts, by the row of the table."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for problem in problems:
        x = problem.point.clone().requires_grad_()
        sg.manual_seed(0)
        y = problem.function(x)
        seed = sg.tensor(rng.uniform(0.5, 1, len(y)) * rng.choice([-1, 1], len(y)), dtype=y.dtype)
        gradient = sg.autograd.grad(y, x, seed)[0].numpy()
        functions = {"right": problem.function}
        for fault in problem.faults:
            if change := fault_of(*fault, gradient, rng):
                functions[", ".join(fault)] = planted(problem.function, change)
        for label, function in functions.items():
            sg.manual_seed(0)
            report = sg.autograd.gradcheck(
                function, x, fast_mode=problem.fast_mode, raise_exception=False
            )
            row = "Right gradients" if label == "right" else "Planted faults"
            counts[f"{row}, {str(x.dtype).split('.')[-1]}"][report.verdict] += 1
            if report.verdict != ("passed" if label == "right" else "failed"):
                print(f"{problem.name}, {x.dtype}, {label}: {report}", flush=True)
            is_small = len(x) * len(y) <= MOST_FOR_PYTORCH and "whole" not in problem.name
            if x.dtype == sg.float64 and is_small:
                counts[f"{row} that PyTorch's checker can take"][report.verdict] += 1
                counts[f"{row}, by PyTorch's checker"][
                    pytorchs_verdict(function, problem.point)
                ] += 1
    return counts


def study_part(matrices: Path | None) -> dict[str, Counter[str]]:
    """Of the solves with these matrices, or else of the built-in cases."""
    warnings.simplefilter("ignore")
    sg.set_num_threads(1)
    rng = np.random.default_rng(0)
    return study(solve_problems(matrices, rng) if matrices else builtin_problems(rng), rng)


def measure(matrices: Path) -> Section:
    with ProcessPoolExecutor(2) as pool:
        counts, solves = pool.map(study_part, [None, matrices])
    for name, row in solves.items():
        counts[name] += row
    verdicts = "passed", "undecided", "failed"
    rows = [
        [name, str(row.total()), *(str(row[verdict]) for verdict in verdicts)]
        for name, row in sorted(
            counts.items(), key=lambda item: ("PyTorch" in item[0], "by" in item[0], item[0])
        )
    ]
    faults, right = (
        counts[f"{row}, float64"] + counts[f"{row}, float32"]
        for row in ("Planted faults", "Right gradients")
    )
    wide = counts["Right gradients, float64"]
    required = partial(Target, unit="", is_required=True)
    found = [
        required("Faults planted", [faults.total()], 2000),
        required("Faults that pass", [faults["passed"]], 0, at_most=True),
        required("Right gradients that fail", [right["failed"]], 0, at_most=True),
        Target("Undecided in float64", [100 * wide["undecided"] / wide.total()], 2, " %", True),
    ]
    theirs = counts["Planted faults, by PyTorch's checker"]
    figures: dict[str, list[float]] = {
        "Faults that pass PyTorch's checker": [100 * theirs["passed"] / theirs.total()],
        "Faults undecided": [faults["undecided"]],
        "Right gradients": [right.total()],
        "Right gradients undecided": [right["undecided"]],
    }
    details = table(["Checks", "Count", "Passed", "Undecided", "Failed"], rows)
    return Section(f"{target_table('Study', ['Measured'], found)}\n\n{details}", found, figures)

"""Backward against finite differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sievegrad import _core, _errors
from sievegrad._core import Tensor

Inputs = Tensor | Sequence[Any]

# PyTorch's switches: those that change nothing here, and those that need what we do not have.
_ALWAYS_SO = {"check_undefined_grad", "check_grad_dtypes", "gen_non_contig_grad_outputs"}
_FIXED = {
    "check_backward_ad": True,
    "check_rev_over_rev": True,
    "check_batched_grad": False,
    "check_batched_forward_grad": False,
}


@dataclass(frozen=True)
class GradcheckFailure:
    """One wrong entry of the Jacobian.

    Attributes:
        input: The input's position among the function's arguments, or -1 if none is concerned.
        index: The entry's coordinates in that input's dense shape.
        output: The output's position among the function's results, or -1 if none is concerned.
        output_index: The entry's coordinates in that output's dense shape.
        analytical: The derivative that backward gave.
        numerical: The slope that finite differences measured.
        diagnosis: The kind of mistake, or "" if none fits.

    Note:
        A diagnosis describes all the failures of one input:

        - "wrong sign", "constant factor": every wrong entry is the right one times -1, or times one
          number.
        - "transposed": the right values lie at the mirrored entries.
        - "wrong pattern": they lie at other entries, as when the values are in another order.
        - "missing": every wrong entry is zero.
        - "NaN": the gradient is not finite where the function has a slope.
        - "in forward mode": the gradient is right, but the tangent is not.
        - "changes its input", "not repeatable", "reads under a mask", "not proportional to its
          seed": the function or its backward does that. These are checked first, and end the check.
          `analytical` and `numerical` are then the two numbers that should have been equal.
    """

    input: int
    index: tuple[int, ...]
    output: int
    output_index: tuple[int, ...]
    analytical: float
    numerical: float
    diagnosis: str = ""


@dataclass(frozen=True)
class GradcheckDoubt:
    """An input entry that could not be shown right or wrong, with its least certain derivative.

    Attributes:
        input: The input's position among the function's arguments.
        index: The entry's coordinates in that input's dense shape.
        analytical: The derivative that backward gave.
        numerical: The slope that finite differences measured.
        bound: How far off `numerical` may be.
        cause: Why the entry could not be judged.

    Note:
        The cause is one of these:

        - "rounding": the slope is small beside the output's rounding error, as in `1e24 + x` or a
          saturated `tanh`.
        - "float32": the same, in a function that float64 would round less.
        - "noise": the output is far less exact than its dtype, as that of an iterative or
          ill-conditioned solve is.
        - "jump": the function jumps at the point, as `floor` does at 1 and the gradient of `relu`
          does at 0.
        - "not finite": an output is infinite, or the function's domain ends at the point.
        - "unfinished": fast mode used up its calls. The three numbers are then NaN.
    """

    input: int
    index: tuple[int, ...]
    analytical: float
    numerical: float
    bound: float
    cause: str


class GradcheckReport:
    """The result of `gradcheck` or `gradgradcheck`. Printing it gives a summary.

    A report is true if the check passed, or if it is undecided and `allow_undecided` was given.

    Attributes:
        verdict: "passed" if every input entry was shown to be right, "failed" if one was shown to
            be wrong, and otherwise "undecided".
        failures: A `GradcheckFailure` for the worst mismatch of each wrong input entry. Fast mode
            stops at ten.
        doubts: A `GradcheckDoubt` for each of the first hundred undecided entries.
        checked: How many entries of the Jacobian were covered.
        fast_mode: Whether the check used random probes.
        kinks: How many input entries were seen to lie on a kink.
        undecided: How many input entries could not be judged.
        resolution: The largest relative error that an entry which passed may still have.
    """

    def __init__(self, found: dict[str, Any]) -> None:
        self.verdict: Literal["passed", "failed", "undecided"] = found["verdict"]
        self.failures = [GradcheckFailure(*failure) for failure in found["failures"]]
        self.doubts = [GradcheckDoubt(*doubt) for doubt in found["doubts"]]
        self.checked: int = found["checked"]
        self.fast_mode: bool = found["fast_mode"]
        self.kinks: int = found["kinks"]
        self.undecided: int = found["undecided"]
        self.resolution: float = found["resolution"]
        self._is_true: bool = found["is_true"]
        self._summary: str = found["summary"]
        self._to_html: Callable[[str], str] = found["to_html"]

    def to_html(self, title: str = "gradcheck") -> str:
        """Draws the failures on each input's pattern.

        Args:
            title: The page's title.

        Returns:
            The text of a self-contained HTML page.
        """
        return self._to_html(title)

    def __bool__(self) -> bool:
        return self._is_true

    def __repr__(self) -> str:
        return self._summary


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, tuple | list) else [given]


def on_tensors(
    func: Callable[..., Any], inputs: Inputs
) -> tuple[Callable[[list[Tensor]], list[Tensor | None]], list[Tensor]]:
    """Other arguments and results get placeholders, so that tensors keep their positions."""
    given = _listed(inputs)

    def call(tensors: list[Tensor]) -> list[Tensor | None]:
        pairs = zip(tensors, given, strict=True)
        results = _listed(func(*(t if isinstance(x, Tensor) else x for t, x in pairs)))
        return [result if isinstance(result, Tensor) else None for result in results]

    return call, [x if isinstance(x, Tensor) else _core.zeros(0) for x in given]


def _check(
    name: str, arguments: tuple[Any, ...], raise_exception: bool, switches: dict[str, bool]
) -> GradcheckReport:
    __tracebackhide__ = True  # pytest then shows the caller's line.
    for switch, value in switches.items():
        if switch not in _ALWAYS_SO and switch not in _FIXED:
            raise TypeError(f"{name}: there is no argument '{switch}'.")
        if value != _FIXED.get(switch, value):
            raise _errors.ValueError(f"{name}: {switch}={value} is not supported. Drop it.")
    report = GradcheckReport(_core._gradcheck(*arguments))
    if not report and raise_exception:
        error = _errors.GradcheckError(f"{name}: {report}")
        error.report = report
        raise error
    return report


def gradcheck(
    func: Callable[..., Any],
    inputs: Inputs,
    *,
    eps: float | None = None,
    atol: float = 0.0,
    rtol: float | None = None,
    raise_exception: bool = True,
    masked: bool = True,
    fast_mode: bool | None = None,
    nondet_tol: float = 0.0,
    seed: int = 0,
    allow_undecided: bool = False,
    check_forward_ad: bool = False,
    **switches: bool,
) -> GradcheckReport:
    """Checks a function's gradient against finite differences.

    It covers the stored, present entries of each input that requires grad, in any layout. It passes
    only what it has shown to be right: a derivative must lie within `atol + rtol * s` of the
    numerical slope, that slope's error bound included, where `s` is the largest slope along the
    same input entry. A derivative is wrong if it misses by that tolerance plus four error bounds.
    Anything between makes the verdict "undecided".

    Args:
        func: The function. It returns a tensor or a tuple, and gets the same random numbers in
            every call.
        inputs: A tensor, or a sequence of the function's arguments. Use float64 where you can.
        eps: The step that is tried first, relative to the value. The default is 1e-6, or in float32
            1e-3.
        atol: The absolute error allowed.
        rtol: The relative error allowed. The default is 1e-3, or in float32 2e-2.
        raise_exception: If false, a check that does not pass returns its report.
        masked: If false, zeros are stored at all unstored positions, up to 2^24 of them, and those
            are checked too.
        fast_mode: True uses random probes. False forms the whole Jacobian, which may have up to
            2^26 entries. By default, probes are used past about 700 input entries.
        nondet_tol: How far two runs of the function may differ.
        seed: The seed of the probes.
        allow_undecided: Accepts an undecided check. The report is then true, and keeps its verdict.
        check_forward_ad: Checks forward mode too, once backward is found right.
        **switches: PyTorch's other switches. `check_undefined_grad`, `check_grad_dtypes` and
            `gen_non_contig_grad_outputs` change nothing. Batched checks cannot be turned on, nor
            the check of backward off.

    Returns:
        A `GradcheckReport`.

    Raises:
        GradcheckError: The check did not pass. The error's `report` says why.
        ValueError: There is nothing to check, or the function uses a tensor that it captured in
            place of its argument.
        DTypeError: An input has half precision.

    Note:
        What a pass does and does not show:

        - On a kink, such as ReLU's at zero, the one-sided slopes were shown to converge to
          different limits, and the derivative lies between them.
        - Ties are judged one entry at a time, so shares that do not add up to 1 pass.
        - A slope that no step can see, as in `1 + 1e-20 * x`, counts as zero.
        - Nothing is said of other points, or of ripples that are much shorter than the step.
        - `to_sparse` holds its pattern fixed, so check it away from zeros.

        The checker first measures the function's noise. It then estimates each slope from central
        differences over neighbouring steps, by Richardson extrapolation. The error bound comes from
        the noise and from how far the steps disagree. If the first pair of steps does not show the
        derivative right, all steps are tried, from a few roundings of the entry up to its size or
        1. A longer step is believed only while all shorter ones agree with it.

        Fast mode moves many entries at once, and compares a randomly weighted sum of the outputs
        with backward's prediction. An entry passes once the whole difference, with its bound, has
        been under a quarter of that entry's tolerance in two probes. Other entries are probed in
        smaller groups, and at last one by one, so a probe alone never fails a check. It has limits:

        - It makes at most about 3e8 / (entries + outputs) calls, or 1,000 if that is more. A large
          check that can no longer pass stops at a tenth of that. Thousands of ties, or a long sum
          in float32, can leave it unfinished.
        - Where long steps cross kinks, it confirms a derivative of zero by shorter steps, down to
          1e-8 of the entry. Those can miss a tiny slope.
        - It stops at ten failures. It then probes up to 1,024 evenly spread entries, and the report
          shows how many of them look wrong.

    Example:
        >>> a = sg.sparse.eye(3, dtype=sg.float64).requires_grad_()
        >>> sg.autograd.gradcheck(lambda a: a**3, a).verdict
        'passed'
        >>> report = sg.autograd.gradcheck(lambda a: a * a.detach(), a, raise_exception=False)
        >>> report.verdict, report.failures[0].diagnosis
        ('failed', 'constant factor')
    """
    __tracebackhide__ = True
    settings = eps, atol, rtol, masked, fast_mode, nondet_tol, seed, allow_undecided
    return _check(
        "gradcheck",
        (*on_tensors(func, inputs), None, *settings, check_forward_ad),
        raise_exception,
        switches,
    )


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Inputs,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float | None = None,
    atol: float = 0.0,
    rtol: float | None = None,
    raise_exception: bool = True,
    masked: bool = True,
    fast_mode: bool | None = None,
    nondet_tol: float = 0.0,
    seed: int = 0,
    allow_undecided: bool = False,
    check_fwd_over_rev: bool = False,
    **switches: bool,
) -> GradcheckReport:
    """Checks a function's second derivatives, by running `gradcheck` on its gradient.

    In the report, the inputs are numbered as `inputs` followed by `grad_outputs`.

    Args:
        func: The function. It returns a tensor or a tuple.
        inputs: A tensor, or a sequence of the function's arguments.
        grad_outputs: The weights that backward starts from, one for each output that requires grad.
            By default they are random.
        eps: The step that is tried first, as in `gradcheck`.
        atol: The absolute error allowed.
        rtol: The relative error allowed. The default is 1e-3, or in float32 2e-2.
        raise_exception: If false, a check that does not pass returns its report.
        masked: If false, unstored positions are checked too.
        fast_mode: True uses random probes, and false the whole Jacobian. By default the size
            decides.
        nondet_tol: How far two runs of the function may differ.
        seed: The seed of the probes.
        allow_undecided: Accepts an undecided check.
        check_fwd_over_rev: Also checks the gradient's tangents, from forward mode.
        **switches: PyTorch's other switches, as in `gradcheck`.

    Returns:
        A `GradcheckReport`.

    Raises:
        GradcheckError: The check did not pass. The error's `report` says why.

    Example:
        >>> a = sg.sparse.eye(3, dtype=sg.float64).requires_grad_()
        >>> sg.autograd.gradgradcheck(lambda a: a**3, a).verdict
        'passed'
    """
    __tracebackhide__ = True
    weights = [] if grad_outputs is None else _listed(grad_outputs)
    settings = weights, eps, atol, rtol, masked, fast_mode, nondet_tol, seed, allow_undecided
    return _check(
        "gradgradcheck",
        (*on_tensors(func, inputs), *settings, check_fwd_over_rev),
        raise_exception,
        switches,
    )


def to_strided_form(
    func: Callable[..., Any], inputs: Inputs, masked: bool = True
) -> tuple[Callable[..., Any], tuple[Tensor, ...]]:
    """Restates a function of sparse or masked tensors as a function of strided vectors.

    This is the form that `gradcheck` checks. Use it with a tool that knows only strided tensors.

    Args:
        func: The function.
        inputs: A tensor, or a sequence of the function's arguments.
        masked: If false, the vectors hold the unstored positions too, as zeros.

    Returns:
        The new function, and a tuple of its arguments. These are new leaves, one with the entries
        of each input that requires grad. The new function returns each output as a vector.

    Example:
        >>> a = sg.sparse.eye(3).requires_grad_()
        >>> func, (entries,) = sg.autograd.to_strided_form(lambda a: 2 * a, a)
        >>> entries.tolist(), func(entries).tolist()
        ([1.0, 1.0, 1.0], [2.0, 2.0, 2.0])
    """
    strided: Any
    strided, vectors = _core._strided_form(*on_tensors(func, inputs), masked)

    def call(*given: Tensor) -> Any:
        results = strided(given)
        return results[0] if len(results) == 1 else tuple(results)

    return call, tuple(vectors)


def as_sparse_gradcheck(gradcheck: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a gradient checker for strided tensors work on every layout.

    Args:
        gradcheck: A checker that is called as `gradcheck(func, inputs, **options)`. It receives the
            entries of each input as a strided vector.

    Returns:
        A checker with the same arguments, and `masked`. As in PyTorch, it checks the unstored
        positions too, unless it is called with `masked=True`.

    Example:
        >>> check = sg.sparse.as_sparse_gradcheck(sg.autograd.gradcheck)
        >>> a = sg.sparse.eye(3, dtype=sg.float64).requires_grad_()
        >>> check(lambda a: a**3, a, masked=True).verdict
        'passed'
    """

    def check(
        func: Callable[..., Any], inputs: Inputs, *, masked: bool = False, **options: Any
    ) -> Any:
        __tracebackhide__ = True
        return gradcheck(*to_strided_form(func, inputs, masked), **options)

    return check

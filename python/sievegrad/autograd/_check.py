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
    """One wrong entry of the Jacobian. Indices are coordinates in the dense shapes."""

    input: int
    index: tuple[int, ...]
    output: int
    output_index: tuple[int, ...]
    analytical: float
    numerical: float
    diagnosis: str = ""


@dataclass(frozen=True)
class GradcheckDoubt:
    """An input entry that could not be judged. `numerical` may be off by as much as `bound`."""

    input: int
    index: tuple[int, ...]
    analytical: float
    numerical: float
    bound: float
    cause: str


class GradcheckReport:
    """True if `verdict` is "passed", or if it is "undecided" and `allow_undecided` was given.

    `failures` has the worst mismatch of each wrong input entry. `undecided` counts the entries that
    could not be judged, and `doubts` lists the first hundred.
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
        """A self-contained page that shows the failures on each input's pattern."""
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
    """Compares backward with numerical slopes, and raises GradcheckError unless it is shown right.

    A derivative is right if it is within atol + rtol * (the largest slope along its input entry) of
    the numerical slope, that slope's own error included. One that is shown neither right nor wrong
    makes the verdict "undecided", which counts as a pass only with `allow_undecided=True`.

    It covers the stored entries of each input that requires grad, in any layout, or with
    `masked=False` every position. `fast_mode` probes and bisects; by default the size decides.
    With `check_forward_ad`, forward mode must be right too.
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
    """`gradcheck` of the function's gradient, whose inputs are `inputs` and then `grad_outputs`."""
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
    """What `gradcheck` checks, for another checker: a function of strided vectors, and those.

    The vectors are new leaves, with the entries of each input that requires grad.
    """
    strided: Any
    strided, vectors = _core._strided_form(*on_tensors(func, inputs), masked)

    def call(*given: Tensor) -> Any:
        results = strided(given)
        return results[0] if len(results) == 1 else tuple(results)

    return call, tuple(vectors)


def as_sparse_gradcheck(gradcheck: Callable[..., Any]) -> Callable[..., Any]:
    """A checker for every layout, from one for strided tensors, which sees vectors of entries.

    As in PyTorch, unstored positions are checked too unless it is called with `masked=True`.
    """

    def check(
        func: Callable[..., Any], inputs: Inputs, *, masked: bool = False, **options: Any
    ) -> Any:
        __tracebackhide__ = True
        return gradcheck(*to_strided_form(func, inputs, masked), **options)

    return check

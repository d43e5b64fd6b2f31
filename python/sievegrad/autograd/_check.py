"""Backward against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sievegrad import _core
from sievegrad._core import Tensor


class GradcheckFailure(NamedTuple):
    """One wrong entry of the Jacobian. Indices are coordinates in the dense shapes."""

    input: int
    index: tuple[int, ...]  # type: ignore[assignment]
    output: int
    output_index: tuple[int, ...]
    analytical: float
    numerical: float


class GradcheckReport:
    """True if nothing is wrong. `failures` has the worst mismatch of each input entry."""

    def __init__(self, checked: int, failures: list[GradcheckFailure], summary: str) -> None:
        self.checked = checked
        self.failures = failures
        self._summary = summary

    def __bool__(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        return self._summary


def _check(
    func: Callable[..., Any], inputs: Tensor | Sequence[Any], second_order: bool, *settings: Any
) -> GradcheckReport:
    given = [inputs] if isinstance(inputs, Tensor) else list(inputs)

    def on_tensors(tensors: list[Tensor]) -> list[Tensor]:
        results = func(
            *(t if isinstance(x, Tensor) else x for t, x in zip(tensors, given, strict=True))
        )
        results = results if isinstance(results, tuple | list) else [results]
        return [result for result in results if isinstance(result, Tensor)]

    # Other arguments get a placeholder, so that inputs keep their positions in the report.
    tensors = [x if isinstance(x, Tensor) else _core.zeros(0) for x in given]
    checked, failures, summary = _core._gradcheck(on_tensors, tensors, second_order, *settings)
    return GradcheckReport(checked, [GradcheckFailure(*failure) for failure in failures], summary)


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> GradcheckReport:
    """Checks |backward - (f(x + eps) - f(x - eps)) / (2 eps)| <= atol + rtol |numerical|.

    It covers every stored entry of each float64 input that requires grad, in any layout.
    """
    return _check(func, inputs, False, eps, atol, rtol, raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> GradcheckReport:
    """`gradcheck` of the function's gradient."""
    return _check(func, inputs, True, eps, atol, rtol, raise_exception)

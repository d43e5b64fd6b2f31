"""Jacobians and Hessians that find their own pattern."""

from collections.abc import Callable

from sievegrad import _core
from sievegrad._core import Tensor


class SparseJacobian:
    """The Jacobian of `func`, as CSR matrices of [outputs, inputs], both flattened.

    It calls `func` at `x`, finds which outputs can depend on which inputs, and colours that
    pattern. It holds for every x, since `where`, `relu` and `max` count all their sides.
    """

    _is_hessian = False

    def __init__(self, func: Callable[[Tensor], Tensor], x: Tensor) -> None:
        self._func = func
        self._at, self._pattern, self._colors = _core._coloured_jacobian(func, x, self._is_hessian)

    def __call__(self, x: Tensor) -> Tensor:
        """The matrix at x. If `func` takes other steps or indices, the pattern is found anew."""
        matrix: Tensor = self._at(self._func, x)
        return matrix

    @property
    def pattern(self) -> Tensor:
        """True at the entries that can be nonzero. The matrices share its indices."""
        pattern: Tensor = self._pattern()
        return pattern

    @property
    def colors(self) -> int:
        """How many directions and backward passes give the whole matrix."""
        return int(self._colors())


class SparseHessian(SparseJacobian):
    """The same for the gradient of a function to one number. Its matrices are exactly symmetric."""

    _is_hessian = True

"""Norms and linear systems, with a matrix in any layout. Gradients reach its stored entries."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from sievegrad import _calls, _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._core.linalg import *
from sievegrad._errors import LinAlgError as LinAlgError

_Apply = Callable[[Tensor], Tensor]


class Solver:
    """Prepares a square A once, for any number of solves and their backward passes.

    It does so again when A's values have changed. "cholesky" and "cg" need A symmetric and positive
    definite. "cg" and "bicgstab" iterate until |B - A X| <= tolerance |B| in each column of each
    item, with the rows scaled to one size. Their preconditioner may be a function that estimates
    A^-1 R for a float64 R of [rows, columns]. If that is not symmetric, pass the pair
    (apply, apply_transposed), since backward solves with the transpose.
    """

    def __init__(
        self,
        A: Tensor,
        *,
        method: Literal["lu", "cholesky", "cg", "bicgstab"] = "lu",
        tolerance: float = 1e-10,
        max_iterations: int | None = None,
        preconditioner: Literal["jacobi"] | _Apply | tuple[_Apply, _Apply] | None = "jacobi",
    ) -> None:
        self._solve: Callable[[Tensor, Tensor | None], Tensor] = _core._solver(
            A, method, tolerance, max_iterations, preconditioner
        )

    def solve(self, B: Tensor, initial_guess: Tensor | None = None) -> Tensor:
        """X with A @ X == B, for a strided B. Iterations start from `initial_guess`, or zero."""
        return self._solve(B, initial_guess)


def solve(
    A: Tensor, B: Tensor, *, left: bool = True, initial_guess: Tensor | None = None, **options: Any
) -> Tensor:
    """X with A @ X == B, or without `left` X @ A == B. The options are those of `Solver`."""
    if left:
        return Solver(A, **options).solve(B, initial_guess)

    def flipped(x: Tensor) -> Tensor:
        return x.mT if x.ndim > 1 else x

    if isinstance(pair := options.get("preconditioner"), tuple | list):
        options["preconditioner"] = pair[::-1]
    guess = None if initial_guess is None else flipped(initial_guess)
    return flipped(Solver(A.mT, **options).solve(flipped(B), guess))


def norm(
    input: Tensor,
    ord: float | Literal["fro"] | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """The norm of vectors along one dimension, or of matrices along two.

    Without `ord` it is the root of the sum of squares, as "fro" is of a matrix. For a matrix, 1 and
    inf give the largest sum of magnitudes of a column and of a row, and -1 and -inf the smallest.
    """
    if isinstance(ord, str):
        count = input.ndim if dim is None else len(dim) if isinstance(dim, Sequence) else 1
        if ord != "fro" or count != 2:
            raise _errors.ValueError(
                f"linalg.norm: the only order with a name is 'fro', for two dimensions, but "
                f"received {ord!r} for {count}."
            )
        ord = None
    return _core._linalg_norm(input if dtype is None else input.to(dtype), ord, dim, keepdim)


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.linalg), "LinAlgError"]

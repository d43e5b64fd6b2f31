"""Linear systems, with a matrix in any layout. Gradients reach its stored entries."""

from collections.abc import Callable
from typing import Any, Literal

from sievegrad import _core
from sievegrad._core import Tensor, det, inv, solve_triangular, vector_norm
from sievegrad._errors import LinAlgError

__all__ = ["LinAlgError", "Solver", "det", "inv", "solve", "solve_triangular", "vector_norm"]


class Solver:
    """Prepares a square A once, for any number of solves and their backward passes.

    It does so again when sievegrad has written to A; it cannot see writes through NumPy. "cholesky"
    and "cg" need A symmetric and positive definite. "cg" and "bicgstab" iterate until
    |B - A X| <= tolerance |B| in each column of each item; their preconditioner may be a function
    that estimates A^-1 R for a float64 R of [rows, columns].
    """

    def __init__(
        self,
        A: Tensor,
        *,
        method: Literal["lu", "cholesky", "cg", "bicgstab"] = "lu",
        tolerance: float = 1e-10,
        max_iterations: int | None = None,
        preconditioner: Literal["jacobi"] | Callable[[Tensor], Tensor] | None = "jacobi",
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

    guess = None if initial_guess is None else flipped(initial_guess)
    return flipped(Solver(A.mT, **options).solve(flipped(B), guess))

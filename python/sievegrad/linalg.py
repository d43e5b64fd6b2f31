"""Norms and linear systems, with a matrix in any layout. Gradients reach its stored entries."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sievegrad import _calls, _core, _errors, _solver_options, _types
from sievegrad._core import Tensor
from sievegrad._core.linalg import *
from sievegrad._decompositions import eigh as eigh
from sievegrad._decompositions import qr as qr
from sievegrad._errors import LinAlgError as LinAlgError


class Solver:
    """Prepares a square A once, for any number of solves and their backward passes.

    It does so again when A's values have changed. "lu" and "cholesky" factorise A. "cg", "minres",
    "gmres" and "bicgstab" iterate until |B - A X| <= tolerance |B| in each column of each item,
    with the rows scaled to one size. "cholesky" and "cg" need A symmetric and positive definite,
    and "minres" needs it symmetric.

    The preconditioner is "jacobi", "ilu", "amg", None, or a function that estimates A^-1 R for a
    float64 R of [rows, columns]. If that is not symmetric, pass the pair (apply, apply_transposed),
    since backward solves with the transpose. "gmres" keeps `restart` vectors, by default 50. "amg"
    takes the `near_null_space` of A as [rows, count], such as the rigid motions of an elastic body.
    """

    def __init__(
        self,
        A: Tensor,
        *,
        method: _solver_options.Method = "lu",
        tolerance: float = 1e-10,
        max_iterations: int | None = None,
        preconditioner: _solver_options.Preconditioner = "jacobi",
        restart: int | None = None,
        near_null_space: Tensor | None = None,
    ) -> None:
        self._members: dict[str, Any] = _core._solver(
            A, method, tolerance, max_iterations, preconditioner, restart, near_null_space
        )

    def solve(self, B: Tensor, initial_guess: Tensor | None = None) -> Tensor:
        """X with A @ X == B, for a strided B. Iterations start from `initial_guess`, or zero."""
        solution: Tensor = self._members["solve"](B, initial_guess)
        return solution

    def logdet(self) -> Tensor:
        """`sievegrad.logdet(A)`, from the factors of "lu" or "cholesky"."""
        result: Tensor = self._members["logdet"]()
        return result

    def selected_inverse(self) -> Tensor:
        """The entries of the inverse on the pattern of A, from the factors of "lu" or "cholesky".

        The result has the layout of A, and is differentiable. Of a precision matrix, its diagonal
        holds the variances.
        """
        result: Tensor = self._members["selected_inverse"]()
        return result

    @property
    def iterations(self) -> int | None:
        """The iterations of the latest `solve`'s slowest column. None if nothing has iterated."""
        count: int | None = self._members["iterations"]()
        return count

    @property
    def residual(self) -> float | None:
        """The largest relative residual of that solve, in the norm that `tolerance` bounds."""
        size: float | None = self._members["residual"]()
        return size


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


class _Slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def slogdet(A: Tensor) -> _Slogdet:
    """(sign, logabsdet) of each determinant, for A in any layout. A singular one gives (0, -inf).

    The gradient lies on the pattern of A. It costs a few factorisations, never the whole inverse.
    """
    return _Slogdet(*_core._linalg_slogdet(A))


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
    __all__ = [*_calls.public_names(__name__, _core.linalg), "LinAlgError", "eigh", "qr"]

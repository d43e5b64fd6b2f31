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
    """Prepares a square matrix once, for any number of solves and their backward passes.

    The solver keeps the factors, or the preconditioner, and computes them again when the values of
    A have changed. It works in float64, whatever the dtype. It checks the residual of each column
    of each item with the rows scaled to one size, so that a huge row, such as a penalty, cannot
    hide the others.

    Args:
        A: A square matrix in any layout, or a batch of them.
        method: "lu" factorises any nonsingular matrix. "cholesky" factorises a symmetric positive
            definite one, with both triangles stored. The others iterate, on any device: "cg" for
            symmetric positive definite matrices, "minres" for symmetric ones, and "gmres" or
            "bicgstab" for any.
        tolerance: Iterations stop when |B - A X| <= tolerance |B| in each column, with the rows
            scaled to one size, and before X is rounded to its dtype.
        max_iterations: The limit on iterations. The default is ten times the matrix's side, and at
            least 100.
        preconditioner: "jacobi", "ilu", "amg", None, or a function that estimates A^-1 R for a
            float64 R of [rows, columns]. Backward solves the transposed system, so pass an
            unsymmetric function as the pair (apply, apply_transposed).
        restart: How many vectors "gmres" keeps before it restarts. The default is 50.
        near_null_space: For "amg", the vectors that A nearly takes to zero, as [rows, count]. For
            elasticity, pass all rigid motions: 3 in 2D, or 6 in 3D.

    Raises:
        LinAlgError: Here or in `solve`, if A is singular or does not suit the method, or if the
            iterations do not converge.

    Note:
        Factorisations:

        - "cholesky" is supernodal and multifrontal. It runs on all CPU threads, and gives the same
          bits on any number of them. It orders by minimum degree or, for a costly factor, by
          METIS's nested dissection if that is better. If the factor would not fit, the analysis
          raises `OutOfMemoryError` with its size.
        - Sparse "lu" is Eigen's, on one CPU thread, with partial pivoting and COLAMD's order of
          columns. The pivots decide its size, so it raises only when an allocation fails. Strided
          "lu" is blocked, and runs on all threads with partial pivoting.
        - Strided matrices of up to 64 rows are solved a whole batch at once, on any device. The CPU
          factorises any ill-conditioned ones among them.
        - METIS draws from the C library's `rand`. Your program's sequence is put back afterwards,
          but a thread that calls `rand` during an analysis can change the ordering, and with it the
          last bits of the results.

        Iterations:

        - Rounding limits the residual. An ill-conditioned matrix may not reach 1e-12, and the error
          of X can be the residual times the condition number.
        - "ilu" is incomplete LU with a threshold, after a reordering of the rows that puts large
          entries on the diagonal. For "cg" and "minres" it is incomplete Cholesky. Unstable factors
          are made again with more fill or a shifted diagonal. It does not pivot, and can fail where
          the diagonal is all zero, as in a skew-symmetric matrix.
        - "amg" is one V-cycle of smoothed aggregation, with Chebyshev smoothing. It needs a
          diagonal of one sign, without zeros. By default it finds from the pattern which
          neighbouring rows belong to one node, and assumes a constant vector for each of a node's
          unknowns. That leaves out the rotations of an elastic body, so a slender one takes far
          fewer iterations with `near_null_space`.
        - For "cg" and "minres", your own preconditioner must be symmetric and positive definite.
        - On a GPU, the host computes the incomplete factors and multigrid's prolongators. The
          coarse matrices and every iteration stay on the GPU.

        Which matrices are refused:

        - A matrix is singular if its condition number nears 1 / eps however its rows and columns
          are scaled. A condition of 1e14 is solved, and one of 1e16 is refused.
        - A float32 matrix is also refused if rounding its entries could have made it regular, and
          the rounded solution leaves a residual of 1 % or more.
        - "cholesky" refuses an unsymmetric matrix if iterative refinement cannot make up for the
          difference between the triangles.
        - Iterations notice a singular system without a solution by not converging. If it has many
          solutions, they return one.

    Example:
        >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (3, 3))
        >>> solver = sg.linalg.Solver(A, method="cholesky")
        >>> [round(x, 4) for x in solver.solve(sg.ones(3)).tolist()]
        [1.5, 2.0, 1.5]
        >>> round(solver.logdet().exp().item(), 4), solver.selected_inverse().nnz
        (4.0, 7)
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
        """Solves A @ X == B.

        Args:
            B: A strided vector, a batch of vectors with the batch shape of A, or matrices whose
                batch broadcasts against that of A.
            initial_guess: Where iterations start, in the solution's shape. The default is zero.

        Returns:
            The strided X. Gradients of every order reach B and the stored entries of A.
        """
        solution: Tensor = self._members["solve"](B, initial_guess)
        return solution

    def logdet(self) -> Tensor:
        """Computes `sievegrad.logdet(A)` from the factors of "lu" or "cholesky".

        Returns:
            The logarithm of each determinant. It is differentiable.
        """
        result: Tensor = self._members["logdet"]()
        return result

    def selected_inverse(self) -> Tensor:
        """Computes `linalg.selected_inverse(A)` from the factors of "lu" or "cholesky".

        Returns:
            The entries of the inverse on the pattern of A, in its layout. They are differentiable.
        """
        result: Tensor = self._members["selected_inverse"]()
        return result

    @property
    def iterations(self) -> int | None:
        """How many iterations the slowest column of the latest `solve` took, even if that raised.

        Backward does not count. It is None for a factorisation, and before the first solve.
        """
        count: int | None = self._members["iterations"]()
        return count

    @property
    def residual(self) -> float | None:
        """The largest relative residual of the latest `solve`, in the norm that `tolerance` bounds.

        It is None whenever `iterations` is.
        """
        size: float | None = self._members["residual"]()
        return size


def solve(
    A: Tensor, B: Tensor, *, left: bool = True, initial_guess: Tensor | None = None, **options: Any
) -> Tensor:
    """Solves the linear system A @ X == B.

    To solve with one matrix several times, make a `Solver`, which keeps its factors.

    Args:
        A: A square matrix in any layout, or a batch of them.
        B: A strided vector, a batch of vectors with the batch shape of A, or matrices whose batch
            broadcasts against that of A.
        left: If false, solves X @ A == B.
        initial_guess: Where iterations start, in the solution's shape. The default is zero.
        **options: The options of `Solver`: `method`, `tolerance`, `max_iterations`,
            `preconditioner`, `restart` and `near_null_space`.

    Returns:
        The strided X. Gradients of every order reach B and the stored entries of A.

    Raises:
        LinAlgError: A is singular or does not suit the method, or the iterations do not converge.

    Example:
        >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (3, 3))
        >>> [round(x, 4) for x in sg.linalg.solve(A, sg.ones(3), method="cg").tolist()]
        [1.5, 2.0, 1.5]
    """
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
    """(sign, logabsdet) of each determinant, for A in any layout or a batch of them.

    It does not overflow as `det(A).log()` does. The gradient lies on the pattern of A, and costs
    about two factorisations, never the whole inverse.

    Note:
        - A sparse matrix is factorised on the CPU: by Cholesky if it is symmetric and positive
          definite, and otherwise by LU.
        - Unlike a `Solver`, it refuses no values. A negative determinant gives (-1, log(-det)), and
          the gradient of log(-det). A pivot of exactly zero gives (0, -inf), and a gradient of NaN
          in that item alone.
        - It has derivatives of every order. A second one factorises a matrix of twice the side, in
          about eight times the memory of Cholesky.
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

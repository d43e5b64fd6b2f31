"""A fixed set of entries, such as a graph's edges, as a PyTorch module."""

from collections.abc import Sequence
from typing import Any, Literal

import torch

import sievegrad as sg
from sievegrad import _solver_options
from sievegrad.torch import _operators
from sievegrad.torch._indices import HoldsIndices, own_indices


def _is_count(n: Any) -> bool:
    return not isinstance(n, float) and n >= 0


class SparsePattern(HoldsIndices):
    """The entries (indices[0][e], indices[1][e]) of a matrix of that `size`.

    Values are plain tensors in this same order: [count], or [count, heads]. Repeated entries add up
    in sums and solves, and the other reductions refuse them. The module holds a copy of `indices`,
    which it checks and plans for at first use.
    """

    indices: torch.Tensor

    def __init__(self, indices: torch.Tensor, size: Sequence[int]) -> None:
        super().__init__()
        if not isinstance(indices, torch.Tensor):
            raise sg.TypeError(
                f"SparsePattern: indices is a {type(indices).__name__}, not a tensor."
            )
        if indices.layout != torch.strided or indices.ndim != 2 or indices.shape[0] != 2:
            raise sg.ShapeError(
                f"SparsePattern: indices must be a strided tensor of [2, count], but has the shape "
                f"{list(indices.shape)}. A list of pairs must be transposed."
            )
        if indices.dtype not in (torch.int32, torch.int64):
            raise sg.DTypeError(f"SparsePattern: indices is {indices.dtype}. Call long() first.")
        if not isinstance(size, (tuple, list)) or len(size) != 2 or not all(map(_is_count, size)):
            raise sg.ShapeError(f"SparsePattern: the size is {size}, and not (rows, columns).")
        self.size = tuple(n if isinstance(n, (int, torch.SymInt)) else int(n) for n in size)
        self.register_buffer("indices", own_indices(indices))

    def _index_names(self) -> Sequence[str]:
        return ("indices",)

    def _arguments(self, name: str, values: torch.Tensor | None, most_dims: int = 2) -> Any:
        """The pattern as the operators take it."""
        indices = self.indices
        if values is not None and not isinstance(values, torch.Tensor):
            raise sg.TypeError(f"{name}: the values are a {type(values).__name__}, not a tensor.")
        if values is not None and not 1 <= values.ndim <= most_dims:
            shapes = "[count]" if most_dims == 1 else "[count] or [count, heads]"
            raise sg.ShapeError(f"{name}: the values must be {shapes}, not {list(values.shape)}.")
        return [indices], self.size, "sparse_coo"

    def spmm(
        self,
        x: torch.Tensor,
        values: torch.Tensor | None = None,
        reduce: Literal["sum", "mean", "amax", "amin"] = "sum",
    ) -> torch.Tensor:
        """Row i reduces values[e] * x[j] over its entries (i, j). An empty row gives 0.

        `x` is [columns, features] or [columns, heads, features]. Without `values` they are 1. Ties
        of "amax" and "amin" share the gradient equally.
        """
        return _operators.spmm(values, x, *self._arguments("spmm", values), reduce, False)

    def sddmm(self, u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """For each entry (i, j), the dot product of u[i] and v[j] over their last dimension."""
        return _operators.sddmm(u, v, *self._arguments("sddmm", None), self.indices.shape[1])

    def softmax(self, values: torch.Tensor) -> torch.Tensor:
        """The softmax of each row's values, for each head."""
        return _operators.softmax(values, *self._arguments("softmax", values))

    def solve(
        self,
        values: torch.Tensor,
        b: torch.Tensor,
        *,
        left: bool = True,
        initial_guess: torch.Tensor | None = None,
        method: _solver_options.Method = "lu",
        tolerance: float = 1e-10,
        max_iterations: int | None = None,
        preconditioner: _solver_options.BuiltInPreconditioner | None = "jacobi",
    ) -> torch.Tensor:
        """x with A @ x == b, as `sievegrad.linalg.solve` gives it for the matrix A of `values`.

        The latest factors are kept, for backward and for further solves with the same values.
        """
        if not isinstance(preconditioner, str | None):
            raise sg.ValueError(
                "solve: the preconditioner is a name or None. An operator of PyTorch's cannot "
                "call a function, and only sievegrad.linalg.solve takes functions."
            )
        settings = left, method, tolerance, max_iterations, preconditioner
        return _operators.solve(
            values, b, initial_guess, *self._arguments("solve", values, 1), *settings
        )

    def logdet(self, values: torch.Tensor) -> torch.Tensor:
        """The logarithm of the determinant, as `sievegrad.logdet` gives it.

        The latest factors are kept for backward.
        """
        return _operators.logdet(values, *self._arguments("logdet", values, 1))

    def extra_repr(self) -> str:
        return f"size={self.size}, count={self.indices.shape[1]}"

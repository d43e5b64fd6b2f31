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
    """A PyTorch module that holds the positions of a matrix's entries, such as a graph's edges.

    Its methods take the entries' values as plain tensors of [count] or [count, heads], in the order
    of `indices`. They are differentiable to any order.

    Args:
        indices: An int32 or int64 tensor of [2, count]. Entry e lies in row `indices[0][e]` and
            column `indices[1][e]`. The module keeps a copy. A row receives from its columns, so for
            PyTorch Geometric's `edge_index` pass `edge_index.flip(0)`.
        size: The matrix's (rows, columns).

    Note:
        - The indices are checked and sorted at their first use. Keep the pattern of a fixed graph.
          For a sampled minibatch, make one at each step.
        - Repeated entries add up in sums and solves. `softmax` and the other reductions refuse
          them.
        - The methods call the operators `torch.ops.sievegrad.spmm`, `sddmm`, `softmax`, `solve` and
          `logdet`. Under autocast the products run in the half type, and the others in float32.
        - `torch.compile` fixes the sizes of a module that it is given. For graphs of changing size,
          make the pattern inside the compiled function.
        - `torch.func.vmap` runs as a loop, unless it maps over the dense operand of a product.
        - `DistributedDataParallel` gives every rank the patterns that rank 0 has among its modules.
          So pass a graph that differs between the ranks as an argument.

    Example:
        >>> import torch
        >>> from sievegrad.torch import SparsePattern
        >>> edges = SparsePattern(torch.tensor([[0, 0, 1], [1, 2, 2]]), (3, 3))
        >>> edges.spmm(torch.tensor([[1.0], [2.0], [4.0]]), reduce="mean").tolist()
        [[3.0], [4.0], [0.0]]
        >>> edges.softmax(torch.zeros(3)).tolist()
        [0.5, 0.5, 1.0]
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
        """For each row i, reduces `values[e] * x[j]` over the row's entries e = (i, j).

        Args:
            x: A tensor of [columns, features] or [columns, heads, features].
            values: A tensor of [count] or [count, heads]. Without it every value is 1.
            reduce: "sum", "mean", "amax" or "amin". Ties of the last two share the gradient
                equally.

        Returns:
            A tensor like `x` with one item for each row. An empty row gives 0.
        """
        return _operators.spmm(values, x, *self._arguments("spmm", values), reduce, False)

    def sddmm(self, u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """For each entry (i, j), takes the dot product of `u[i]` and `v[j]`.

        Args:
            u: A tensor of [rows, features] or [rows, heads, features].
            v: A tensor of [columns, features] or [columns, heads, features].

        Returns:
            The products, as [count] or [count, heads].
        """
        return _operators.sddmm(u, v, *self._arguments("sddmm", None), self.indices.shape[1])

    def softmax(self, values: torch.Tensor) -> torch.Tensor:
        """Takes the softmax of each row's values, for each head.

        Args:
            values: A tensor of [count] or [count, heads].

        Returns:
            A tensor of the same shape.
        """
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
        """Solves `A @ x == b` for the matrix A of `values`, as `sievegrad.linalg.solve` does.

        The pattern keeps the latest factors, for backward and for further solves with the same
        values.

        Args:
            values: The entries of A, as [count].
            b: The right-hand side, as a vector or a matrix.
            left: False solves `x @ A == b` instead.
            initial_guess: Where an iterative method starts. By default it starts at zero.
            method: "lu", "cholesky", "cg", "bicgstab", "gmres" or "minres".
            tolerance: The relative residual at which an iterative method stops.
            max_iterations: By default ten times the matrix's side, and at least 100.
            preconditioner: "jacobi", "ilu", "amg" or None. It cannot be a function here.

        Returns:
            The solution, in the shape of `b`.

        Raises:
            LinAlgError: A is singular or does not suit the method, or the iteration did not
                converge.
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
        """Takes the logarithm of the determinant, as `sievegrad.logdet` does.

        The pattern keeps the latest factors for backward.

        Args:
            values: The matrix's entries, as [count].

        Returns:
            A tensor without dimensions.
        """
        return _operators.logdet(values, *self._arguments("logdet", values, 1))

    def extra_repr(self) -> str:
        return f"size={self.size}, count={self.indices.shape[1]}"

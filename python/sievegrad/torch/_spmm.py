"""The product with a sparse tensor, PyTorch's or ours."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch

import sievegrad as sg
from sievegrad import _core
from sievegrad.torch import _operators
from sievegrad.torch._indices import own_indices
from sievegrad.torch._interception import uncompiled

_C: Any = torch._C


@dataclass
class _Matrix:
    """A sparse tensor as the operator takes it."""

    indices: list[torch.Tensor]
    size: tuple[int, ...]
    layout: str
    values: torch.Tensor | None = None


def _check_matrix(is_sparse: bool, shape: tuple[int, ...]) -> None:
    if not is_sparse:
        raise sg.LayoutError("spmm: the matrix is strided. Call to_sparse_csr() first.")
    if len(shape) != 2:
        raise sg.ShapeError(f"spmm: the sparse operand has shape {shape}, not a matrix's.")


def _of_scalars_or_blocks(a: sg.Tensor) -> sg.Tensor:
    _check_matrix(a.is_sparse, a.shape)
    if a.is_masked:
        raise sg.LayoutError("spmm: the mask would be lost. Pass get_data().")
    is_taken = a.layout is not sg.sparse_semi_structured and not a.dense_dim()
    return a if is_taken else a.to_sparse_csr(dense_dim=0)


@uncompiled
def _our_pattern(a: sg.Tensor) -> _Matrix:
    """The indices are converted once, and stay with the pattern."""
    a = _of_scalars_or_blocks(a)
    notes: dict[str, _Matrix] = _core._notes_on_pattern(a)
    if "matrix" not in notes:
        dtype = sg.int32 if max(a.nnz, *a.shape) < 2**31 else sg.int64
        # They outlive whatever transform or trace is under way.
        with _C._DisableFuncTorch(), _C._DisableTorchDispatch(), _C.DisableTorchFunction():
            indices = [own_indices(x.to(dtype).to_torch()) for x in sg.to_parts(a.detach())[1][:-1]]
        notes["matrix"] = _Matrix(indices, tuple(a.shape), a.layout.name)
    return notes["matrix"]


@uncompiled
def _our_values(a: sg.Tensor) -> torch.Tensor:
    if a.requires_grad:
        raise sg.AutogradError("spmm: PyTorch cannot train a tensor of ours. Pass values=.")
    # A copy, since PyTorch cannot see later writes to ours.
    values: torch.Tensor = _of_scalars_or_blocks(a).values().clone().to_torch()
    return values


# PyTorch's compiler cannot trace our tensors. But it reads a built-in property again at each call,
# so a compiled function follows the pattern and the values as they change.
_tensor_type: Any = sg.Tensor
_tensor_type._pattern_in_pytorch = property(_core._as_builtin(_our_pattern))
_tensor_type._values_in_pytorch = property(_core._as_builtin(_our_values))


@uncompiled
def _their_matrix(a: torch.Tensor, wants_values: bool) -> _Matrix:
    """By PyTorch's own operations, which its tools trace and differentiate."""
    if not isinstance(a, torch.Tensor):
        raise sg.TypeError(f"spmm: expected a sparse tensor, not {type(a).__name__}.")
    _check_matrix(a.layout != torch.strided, tuple(a.shape))
    # torch.func cannot wrap a sparse tensor, and has no need to unless that is its argument.
    is_argument = _C._functorch.is_functorch_wrapped_tensor(a)
    with contextlib.nullcontext() if is_argument else _C._DisableFuncTorch():
        if a.is_sparse:
            a = a.coalesce()
            indices = [a.indices()]
        elif a.layout in (torch.sparse_csr, torch.sparse_bsr):
            indices = [a.crow_indices(), a.col_indices()]
        else:
            indices = [a.ccol_indices(), a.row_indices()]
        # They are copies, since `a` may be written to before backward.
        indices = [x.clone() for x in indices]
        values = a.values().clone() if wants_values else None
        stores_whole_rows = a.dense_dim() > 0
    if stores_whole_rows:
        rows = indices[0][0] if len(indices[0]) else torch.arange(len(a), device=a.device)
        indices = [torch.cartesian_prod(rows, torch.arange(a.shape[1], device=a.device)).T]
        values = None if values is None else values.flatten()
    return _Matrix(indices, tuple(a.shape), str(a.layout).removeprefix("torch."), values)


def spmm(
    a: torch.Tensor | sg.Tensor, x: torch.Tensor, values: torch.Tensor | None = None
) -> torch.Tensor:
    """Computes `a @ x` for a sparse matrix `a`, differentiable to any order in `x` and the values.

    Args:
        a: A sparse matrix, PyTorch's or ours. Without `values`, one of PyTorch's that requires grad
            gets a sparse gradient itself.
        x: A strided PyTorch tensor.
        values: A vector that stands in for the stored values of `a`, in the order of its sorted
            and distinct entries. `a` must then be COO, CSR or CSC.

    Returns:
        The product, as a strided PyTorch tensor.

    Raises:
        LayoutError: `a` is strided or masked.
        AutogradError: `a` is ours and requires grad. PyTorch cannot train it, so pass `values`.

    Note:
        A tensor of PyTorch's is checked at each call, and breaks the graph of `torch.compile`. One
        of ours is checked once, and in PyTorch 2.16 breaks no graph.

    Example:
        >>> import torch
        >>> from sievegrad.torch import spmm
        >>> graph = sg.eye(2).to_sparse_csr()
        >>> weights = torch.ones(graph.nnz, requires_grad=True)
        >>> spmm(graph, torch.ones(2, 3), weights).sum().backward()
        >>> weights.grad.tolist()
        [3.0, 3.0]
    """
    is_canonical = values is not None
    if isinstance(a, sg.Tensor):
        ours: Any = a
        matrix = ours._pattern_in_pytorch
        stored = ours._values_in_pytorch if values is None else values
    else:
        matrix = _their_matrix(a, values is None)
        stored = matrix.values if values is None else values
    if values is not None and matrix.layout in ("sparse_bsr", "sparse_bsc"):
        raise sg.LayoutError("spmm: values= needs COO, CSR or CSC. Call to_sparse_csr() first.")
    if values is not None and values.ndim != 1:
        raise sg.ShapeError(f"spmm: the values must be [count], not {list(values.shape)}.")
    factor = x.movedim(-2, 0) if x.ndim > 2 else x
    y = _operators.spmm(
        stored, factor, matrix.indices, matrix.size, matrix.layout, "sum", is_canonical
    )
    return y.movedim(0, -2) if x.ndim > 2 else y

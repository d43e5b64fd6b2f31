"""The sparse product and the sampled product as PyTorch functions, each the other's derivative.

A pattern is passed as a sparse tensor of ours whose values are not read.
"""

from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import sievegrad as sg
from sievegrad import _core, _exchange
from sievegrad._torch_memory import borrowed
from sievegrad.torch._threads import on_torch_threads


def share(x: torch.Tensor) -> sg.Tensor:
    """For brief use: unlike `from_torch`, it does not keep PyTorch from freeing the memory."""
    is_strided = isinstance(x, torch.Tensor) and x.layout == torch.strided
    return borrowed(x) if is_strided else _exchange.borrow_torch(x)


def pattern_of(x: sg.Tensor) -> sg.Tensor:
    """The pattern, without holding on to the values."""
    return x.with_values(sg.zeros(1, device=x.device).expand(x.nnz))


def _linear_transposed(pattern: sg.Tensor, values: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """x @ W. Transposing keeps the order of the values, but turns each block."""
    return linear(pattern.t(), values.mT if pattern.blocksize else values, x)


class _Linear(torch.autograd.Function):
    """x @ W.T + bias for a matrix x, where W is `values` on `pattern`."""

    @staticmethod
    def forward(
        ctx: Any,
        pattern: sg.Tensor,
        values: torch.Tensor,
        x: torch.Tensor,
        bias: torch.Tensor | None,
    ) -> torch.Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, x)
        weight = pattern.with_values(share(values))
        with on_torch_threads():
            return from_dlpack(
                _core.linear(share(x), weight, None if bias is None else share(bias))
            )

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        (dy,), (values, x), pattern = grads, ctx.saved_tensors, ctx.pattern
        _, needs_values, needs_x, needs_bias = ctx.needs_input_grad
        dvalues = dx = None
        has_one_pass = pattern.layout in (sg.sparse_csr, sg.sparse_csc)
        if needs_values and needs_x and has_one_pass and not torch.is_grad_enabled():
            with on_torch_threads():
                both = _core._linear_gradients(
                    share(x), pattern.with_values(share(values)), share(dy)
                )
            dx, dvalues = map(from_dlpack, both)
        else:
            dvalues = applied(_Sampled, pattern, dy, x) if needs_values else None
            dx = _linear_transposed(pattern, values, dy) if needs_x else None
        return None, dvalues, dx, dy.sum(0) if needs_bias else None


class _Sampled(torch.autograd.Function):
    """The entries of u.T @ v on `pattern`."""

    @staticmethod
    def forward(ctx: Any, pattern: sg.Tensor, u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(u, v)
        left = share(u).t()
        unread = pattern.with_values(
            sg.zeros(1, dtype=left.dtype, device=left.device).expand(pattern.nnz)
        )
        with on_torch_threads():
            found = sg.sparse.sampled_addmm(unread, left, share(v), beta=0)
        return from_dlpack(found.values() if pattern.blocksize else found.flat_values())

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        (dvalues,), (u, v) = grads, ctx.saved_tensors
        return None, linear(ctx.pattern, dvalues, v), _linear_transposed(ctx.pattern, dvalues, u)


def applied(function: Any, *arguments: Any) -> torch.Tensor:
    result: torch.Tensor = function.apply(*arguments)
    return result


def linear(
    pattern: sg.Tensor, values: torch.Tensor, x: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """x @ W.T + bias for x of [..., in]."""
    if x.dim() == 2:
        return applied(_Linear, pattern, values, x, bias)
    if x.dim() == 0:
        raise sg.ShapeError("the dense operand needs a dimension.")
    rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    return linear(pattern, values, rows, bias).reshape(*x.shape[:-1], pattern.shape[0])


def spmm(
    a: torch.Tensor | sg.Tensor, x: torch.Tensor, values: torch.Tensor | None = None
) -> torch.Tensor:
    """a @ x for a sparse matrix `a`, differentiable to any order in `x` and in `values`.

    `a` is a sparse tensor of PyTorch's, or one of ours, which in CSR or CSC keeps its plans.
    `values`, in canonical order, stands in for its stored values. Without it, a tensor of
    PyTorch's that requires grad gets a sparse gradient itself.
    """
    matrix = a if isinstance(a, sg.Tensor) else share(a)
    if not matrix.is_sparse:
        raise sg.LayoutError("spmm: the matrix is strided. Call to_sparse_csr() first.")
    if matrix.ndim != 2:
        raise sg.ShapeError(f"spmm: the sparse operand has shape {matrix.shape}, not a matrix's.")
    if values is not None and matrix.blocksize:
        raise sg.LayoutError("spmm: values= needs COO, CSR or CSC. Call to_sparse_csr() first.")
    given = matrix
    if matrix.layout is not sg.sparse_csc:
        matrix = matrix.to_sparse_csr()
    if values is None and isinstance(a, torch.Tensor):
        values = applied(_StoredValues, a, given, matrix)
    elif values is None:
        if matrix.requires_grad:
            raise sg.AutogradError("spmm: PyTorch cannot train a tensor of ours. Pass values=.")
        values = from_dlpack(matrix.values().clone())  # PyTorch cannot see later writes to ours.
    if x.dim() < 2:
        return linear(matrix.detach(), values, x)
    return linear(matrix.detach(), values, x.mT).mT


class _StoredValues(torch.autograd.Function):
    """The canonical values of PyTorch's sparse `a`, whose gradient is sparse as well."""

    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, given: sg.Tensor, matrix: sg.Tensor) -> torch.Tensor:
        ctx.pattern, ctx.given = pattern_of(matrix), pattern_of(given)
        return from_dlpack(matrix.values().clone())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        gradient = ctx.pattern.with_values(share(grads[0])).sparse_mask(ctx.given)
        return gradient.to_torch(), None, None

"""SciPy's and PyTorch's tensors in and out. Each library is imported only when it is asked for.

The values of a sparse or masked tensor always cross as a copy. Both libraries move values about in
place when they change a pattern, which would leave ours at the wrong positions.
"""

from typing import Any

import numpy as np

from sievegrad import _core, _creation, _errors, _types
from sievegrad._core import Tensor

_layout = _types.layout
_BY_ROW, _BY_COLUMN = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
_INDEX_ARRAYS = {
    _layout.sparse_csr: _BY_ROW,
    _layout.sparse_bsr: _BY_ROW,
    _layout.sparse_csc: _BY_COLUMN,
    _layout.sparse_bsc: _BY_COLUMN,
}


def _refuse_mask(name: str, x: Tensor) -> None:
    if x.is_masked:
        raise _errors.LayoutError(
            f"{name}: the mask would be lost. Pass get_data() and get_mask()."
        )


def from_scipy(a: Any) -> Tensor:
    """Copies a SciPy sparse array or matrix into a sparse tensor.

    Entries are sorted, duplicates are summed, and stored zeros stay stored.

    Args:
        a: The array. COO, CSR, CSC and BSR keep their layout, and the other formats become CSR.

    Returns:
        A tensor that shares no memory with `a`, since SciPy may reorder its values in place.

    Example:
        >>> import scipy.sparse
        >>> a = sg.from_scipy(scipy.sparse.eye_array(3, format="csc"))
        >>> a.layout, a.nnz
        (sievegrad.sparse_csc, 3)
    """
    if not hasattr(a, "tocsr"):
        raise TypeError(f"from_scipy: expected a sparse array, not {type(a).__name__}.")
    if a.format == "coo" or a.ndim != 2:
        a = a.tocoo()
        arrays = [np.stack(a.coords), a.data]
    else:
        a = a if a.format in ("csc", "bsr") else a.tocsr()
        arrays = [a.indptr, a.indices[: a.indptr[-1]], a.data[: a.indptr[-1]]]
    *indices, values = map(_creation.as_tensor, arrays)
    return _core._from_parts(
        _layout(f"sparse_{a.format}"), a.shape, False, [*indices, values.clone()]
    )


def to_scipy(self: Tensor) -> Any:
    """Copies this tensor into a SciPy sparse array, outside the graph.

    Returns:
        An array in the same layout, with the stored zeros. BSC becomes BSR, a strided or 2:4 matrix
        becomes CSR, and anything but a matrix of scalars becomes COO.

    Raises:
        LayoutError: The tensor is masked.
        DTypeError: The tensor is float16 or bfloat16, which SciPy lacks.

    Example:
        >>> a = sg.eye(3).to_sparse_csr().to_scipy()
        >>> a.format, a.nnz
        ('csr', 3)
    """
    import scipy.sparse

    _refuse_mask("to_scipy", self)
    if self.dtype in (_types.dtype.float16, _types.dtype.bfloat16):
        raise _errors.DTypeError(f"to_scipy: SciPy has no {self.dtype.name}. Call float() first.")
    nearest = {
        _layout.strided: _layout.sparse_csr,
        _layout.sparse_semi_structured: _layout.sparse_csr,
        _layout.sparse_bsc: _layout.sparse_bsr,
    }
    layout = nearest.get(self.layout, self.layout) if self.ndim == 2 else _layout.sparse_coo
    x = self.detach().to_sparse(layout=layout, dense_dim=0)
    values, *indices = (part.numpy(force=True) for part in reversed(_core._to_parts(x)))
    values = values.copy()
    indices = [np.require(array, requirements="W") for array in indices]
    if layout is _layout.sparse_coo:
        return scipy.sparse.coo_array((values, tuple(indices[0])), shape=x.shape)
    build = getattr(scipy.sparse, f"{layout.name.removeprefix('sparse_')}_array")
    return build((values, *indices), shape=x.shape)


def borrow_torch(t: Any) -> Tensor:
    """`from_torch` for brief use: values are shared in any layout, and PyTorch may free them."""
    import torch

    from sievegrad._torch_memory import borrowed

    if not isinstance(t, torch.Tensor):
        raise TypeError(f"from_torch: expected a torch.Tensor, not {type(t).__name__}.")
    if t.layout == torch.strided:
        return borrowed(t)
    layout = _layout.__members__.get(str(t.layout).removeprefix("torch."))
    if layout is None:
        raise _errors.LayoutError(f"from_torch: there is no {t.layout}. Call to_dense() first.")
    t = t.detach()
    if layout is _layout.sparse_coo:
        parts = [t._indices(), t._values()]
    else:
        parts = [*(getattr(t, name)() for name in _INDEX_ARRAYS[layout]), t.values()]
    return _core._from_parts(layout, t.shape, False, [*map(borrowed, parts)])


def from_torch(t: Any) -> Tensor:
    """Converts a PyTorch tensor, with its layout, its stored zeros and its mask.

    The result is outside PyTorch's graph, so no gradient crosses.

    Args:
        t: A strided or sparse `torch.Tensor`, or a `MaskedTensor`.

    Returns:
        A tensor on the same memory if `t` is strided. A sparse, masked or unaligned tensor is
        copied.

    Note:
        - A PyTorch tensor whose memory is shared can no longer be resized. If it moves to other
          memory, as in `share_memory_()`, ours keeps the memory that it had.
        - Every tensor is copied in a PyTorch as old as 2.8, which cannot hand its memory over.

    Example:
        >>> import torch
        >>> a = sg.from_torch(torch.eye(3).to_sparse_csr())
        >>> a.layout, a.nnz
        (sievegrad.sparse_csr, 3)
    """
    import torch

    from sievegrad._torch_memory import shared

    if isinstance(t, torch.masked.MaskedTensor):
        return _core.masked_tensor(borrow_torch(t._masked_data), borrow_torch(t._masked_mask))
    if isinstance(t, torch.Tensor) and t.layout == torch.strided:
        return shared(t)
    return borrow_torch(t).clone()


def to_torch(self: Tensor) -> Any:
    """Converts this tensor to a PyTorch tensor, outside the graph.

    Returns:
        A tensor in the same layout. A strided one shares the memory, and a sparse one is a copy.
        2:4, which PyTorch has only on a GPU, becomes CSR.

    Raises:
        LayoutError: The tensor is masked.

    Note:
        PyTorch has no read-only tensors. So a copy that stands for a view, such as
        `a.col_indices()`, becomes a tensor of its own there, and a write to it does not reach `a`.

    Example:
        >>> sg.eye(3).to_sparse_csr().to_torch().layout
        torch.sparse_csr
    """
    import torch

    from sievegrad._torch_memory import join_stream

    _refuse_mask("to_torch", self)
    if self.is_cuda:
        join_stream(str(self.device))
    share = torch.utils.dlpack.from_dlpack
    x = self.detach()
    if not x.is_sparse:
        return share(x)
    if x.layout is _layout.sparse_semi_structured:
        x = x.to_sparse_csr()
    is_coo = x.layout is _layout.sparse_coo
    # PyTorch's sparse kernels assume contiguous parts, and those that work in place resize them.
    parts = [
        share(getattr(x, name)()).clone(memory_format=torch.contiguous_format)
        for name in (*(["indices"] if is_coo else _INDEX_ARRAYS[x.layout]), "values")
    ]
    build: Any = torch.sparse_coo_tensor if is_coo else torch.sparse_compressed_tensor
    options = {"is_coalesced": True} if is_coo else {"layout": getattr(torch, x.layout.name)}
    return build(*parts, x.shape, device=parts[-1].device, check_invariants=False, **options)

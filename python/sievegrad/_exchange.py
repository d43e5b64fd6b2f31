"""SciPy's and PyTorch's tensors in and out. Each library is imported only when it is asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sievegrad import _core, _creation, _errors, _types, cuda
from sievegrad._core import Tensor
from sievegrad._dlpack import from_dlpack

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
    """A SciPy sparse array or matrix, with its stored zeros. COO, CSR, CSC and BSR keep their
    layout, and the other formats become CSR.

    Entries are sorted and duplicates summed. Values that need neither are shared.
    """
    if not hasattr(a, "tocsr"):
        raise TypeError(f"from_scipy: expected a sparse array, not {type(a).__name__}.")
    if a.format == "coo" or a.ndim != 2:
        a = a.tocoo()
        arrays = [np.stack(a.coords), a.data]
    else:
        a = a if a.format in ("csc", "bsr") else a.tocsr()
        arrays = [a.indptr, a.indices[: a.indptr[-1]], a.data[: a.indptr[-1]]]
    parts = [_creation.as_tensor(array) for array in arrays]
    return _core._from_parts(_layout(f"sparse_{a.format}"), a.shape, parts)


def to_scipy(self: Tensor) -> Any:
    """A SciPy sparse array outside the graph, which shares CPU values where it keeps the layout.

    BSC becomes BSR, a strided or 2:4 matrix CSR, and anything but a matrix of scalars COO.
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
    if layout is _layout.sparse_coo:
        return scipy.sparse.coo_array((values, tuple(indices[0])), shape=x.shape)
    build = getattr(scipy.sparse, f"{layout.name.removeprefix('sparse_')}_array")
    return build((values, *indices), shape=x.shape)


def _pinned(t: Any) -> Tensor:
    """PyTorch frees a tensor's memory when it is resized, unless NumPy has been shown it."""
    if t.is_cpu:
        import torch

        torch.empty(0, dtype=torch.uint8).set_(t.untyped_storage()).numpy()
    return from_dlpack(t)


def _join_torch_stream(device: str) -> None:
    """Both allocators reuse memory in stream order, which is safe only on one shared stream."""
    import torch

    stream = torch.cuda.current_stream(device).cuda_stream
    if stream != cuda.current_stream(device):
        cuda.set_current_stream(stream, device)


def share_torch(t: Any, share: Callable[[Any], Tensor]) -> Tensor:
    import torch

    if not isinstance(t, torch.Tensor):
        raise TypeError(f"from_torch: expected a torch.Tensor, not {type(t).__name__}.")
    if t.is_cuda:
        _join_torch_stream(str(t.device))
    t = t.detach()
    if t.layout == torch.strided:
        return share(t.resolve_neg())
    layout = _layout.__members__.get(str(t.layout).removeprefix("torch."))
    if layout is None:
        raise _errors.LayoutError(f"from_torch: there is no {t.layout}. Call to_dense() first.")
    if layout is _layout.sparse_coo:
        indices, values = [t._indices()], t._values()
    else:
        indices, values = [getattr(t, name)() for name in _INDEX_ARRAYS[layout]], t.values()
    return _core._from_parts(layout, t.shape, [*map(from_dlpack, indices), share(values)])


def from_torch(t: Any) -> Tensor:
    """A PyTorch tensor outside its graph, with its layout and stored zeros.

    Values in canonical order are shared, and on the CPU can then no longer be resized.
    """
    return share_torch(t, _pinned)


def to_torch(self: Tensor) -> Any:
    """A PyTorch tensor of this layout that shares the values, outside the graph.

    2:4, which PyTorch has on a GPU only, is copied to CSR.
    """
    import torch

    _refuse_mask("to_torch", self)
    if self.is_cuda:
        _join_torch_stream(str(self.device))
    share = torch.utils.dlpack.from_dlpack
    x = self.detach()
    if not x.is_sparse:
        return share(x)
    if x.layout is _layout.sparse_semi_structured:
        x = x.to_sparse_csr()
    values = share(x.values())
    if x.layout is _layout.sparse_coo:
        return torch.sparse_coo_tensor(
            share(x.indices()), values, x.shape, is_coalesced=True, check_invariants=False
        )
    offsets, indices = (share(getattr(x, name)()) for name in _INDEX_ARRAYS[x.layout])
    layout = getattr(torch, x.layout.name)
    return torch.sparse_compressed_tensor(
        offsets, indices, values, x.shape, layout=layout, check_invariants=False
    )

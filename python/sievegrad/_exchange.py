"""SciPy's and PyTorch's tensors in and out. Each library is imported only when it is asked for."""

from typing import Any

from sievegrad import _core, _creation, _errors, _types
from sievegrad._core import Tensor
from sievegrad._dlpack import from_dlpack

_CSR, _CSC = _types.layout.sparse_csr, _types.layout.sparse_csc


def from_scipy(a: Any) -> Tensor:
    """A SciPy sparse array or matrix, with its stored zeros: CSC if it is, else CSR.

    Entries are sorted and duplicates summed. Values that need neither are shared.
    """
    if not hasattr(a, "tocsr"):
        raise TypeError(f"from_scipy: expected a sparse array, not {type(a).__name__}.")
    layout = _CSC if a.format == "csc" else _CSR
    a = a if layout is _CSC else a.tocsr()
    return _creation.sparse_compressed_tensor(
        a.indptr, a.indices[: a.nnz], a.data[: a.nnz], a.shape, layout=layout
    )


def to_scipy(self: Tensor) -> Any:
    """A SciPy sparse array of this layout, or CSR, outside the graph. CPU values are shared."""
    import scipy.sparse

    x = self if self.is_sparse else self.detach().to_sparse_csr()
    if x.dtype in (_types.dtype.float16, _types.dtype.bfloat16):
        raise _errors.DTypeError(f"to_scipy: SciPy has no {x.dtype.name}. Call float() first.")
    arrays = tuple(part.numpy(force=True) for part in reversed(_core._to_parts(x)))
    build = scipy.sparse.csc_array if x.layout is _CSC else scipy.sparse.csr_array
    return build(arrays, shape=x.shape)


def from_torch(t: Any) -> Tensor:
    """A PyTorch tensor, outside its graph, with its stored zeros.

    Strided, CSR and CSC keep their layout and share their values; other layouts become CSR.
    """
    import torch

    if not isinstance(t, torch.Tensor):
        raise TypeError(f"from_torch: expected a torch.Tensor, not {type(t).__name__}.")
    t = t.detach()
    if t.layout == torch.strided:
        return from_dlpack(t.resolve_neg())
    if t.dim() != 2 or t.dense_dim() != 0:
        raise _errors.ShapeError(
            f"from_torch: a sparse tensor must be a matrix of scalars, not {tuple(t.shape)} with "
            f"{t.dense_dim()} dense dimensions."
        )
    if t.layout == torch.sparse_csc:
        layout, parts = _CSC, (t.ccol_indices(), t.row_indices(), t.values())
    else:
        t = t if t.layout == torch.sparse_csr else t.to_sparse_coo().coalesce().to_sparse_csr()
        layout, parts = _CSR, (t.crow_indices(), t.col_indices(), t.values())
    return _core._from_parts(layout, t.shape, [from_dlpack(part) for part in parts])


def to_torch(self: Tensor) -> Any:
    """A PyTorch tensor of this layout that shares the values, outside the graph."""
    import torch

    parts = [torch.utils.dlpack.from_dlpack(part) for part in _core._to_parts(self.detach())]
    if not self.is_sparse:
        return parts[0]
    layout = getattr(torch, self.layout.name)
    offsets, indices, values = parts
    return torch.sparse_compressed_tensor(
        offsets, indices, values, self.shape, layout=layout, check_invariants=False
    )

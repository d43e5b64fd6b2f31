"""The sparse constructors."""

import contextlib
from collections.abc import Sequence
from typing import Any

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device, as_indices, as_tensor
from sievegrad.sparse import check_sparse_tensor_invariants

Size = Sequence[int] | None
_layout = _types.layout


def _checks(wanted: bool | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if wanted is None else check_sparse_tensor_invariants(wanted)


def _stored(values: Any, dtype: _types.dtype | None, device: Device) -> Tensor:
    """An array is copied, since its owner, such as a SciPy matrix, may reorder it in place."""
    stored = as_tensor(values, dtype, device)
    return stored if isinstance(values, Tensor) else stored.clone()


def _extent(indices: Tensor) -> int:
    return max(int(indices.amax()) + 1, 0) if indices.numel() else 0


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Size = None,
    *,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A tensor whose entry k has the coordinates indices[:, k] and the value values[k].

    Note:
        - Indices are int32 or int64, and are checked and copied.
        - Entries are sorted and duplicates are summed, differentiably, whatever `is_coalesced`
          says. Zeros stay stored.
        - Trailing dimensions of `values` become dense ones.
    """
    stored = _stored(values, dtype, device)
    points = as_indices(indices, stored.device)
    if size is None:
        size = (*map(_extent, points if points.ndim == 2 else ()), *stored.shape[1:])
    with _checks(check_invariants):
        return _core._sparse_coo_tensor(points, stored, size, requires_grad=requires_grad)


def _smallest_size(offsets: Tensor, indices: Tensor, values: Tensor, layout: _layout) -> list[int]:
    *batch, rows = offsets.shape or (0,)
    sizes, cell = [rows - 1, _extent(indices)], values.shape[indices.ndim :]
    if layout in (_layout.sparse_csc, _layout.sparse_bsc):
        sizes.reverse()
    if layout in (_layout.sparse_bsr, _layout.sparse_bsc) and len(cell) >= 2:
        sizes, cell = [sizes[0] * cell[0], sizes[1] * cell[1]], cell[2:]
    return [*batch, *sizes, *cell]


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Size = None,
    *,
    layout: _types.layout,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """`sparse_csr_tensor` or one of its three siblings, as `layout` says."""
    if layout in (_layout.strided, _layout.sparse_coo, _layout.sparse_semi_structured):
        raise _errors.LayoutError(f"sparse_compressed_tensor: {layout} is not compressed.")
    stored = _stored(values, dtype, device)
    offsets, indices = (as_indices(x, stored.device) for x in (compressed_indices, plain_indices))
    if size is None:
        size = _smallest_size(offsets, indices, stored, layout)
    build = getattr(_core, f"_{layout.name}_tensor")
    with _checks(check_invariants):
        built: Tensor = build(offsets, indices, stored, size, requires_grad=requires_grad)
    return built


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Size = None, **options: Any
) -> Tensor:
    """A matrix whose row i has entries crow_indices[i] up to crow_indices[i + 1].

    Note:
        - The options and checks are those of `sparse_coo_tensor`.
        - For a batch, all three arrays start with its dimensions. If its items store different
          counts, only `crow_indices` does, and the other two hold the items end to end.
    """
    return sparse_compressed_tensor(
        crow_indices, col_indices, values, size, layout=_layout.sparse_csr, **options
    )


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Size = None, **options: Any
) -> Tensor:
    """As `sparse_csr_tensor`, column by column."""
    return sparse_compressed_tensor(
        ccol_indices, row_indices, values, size, layout=_layout.sparse_csc, **options
    )


def sparse_bsr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Size = None, **options: Any
) -> Tensor:
    """As `sparse_csr_tensor`, where indices count blocks and each value is a whole block."""
    return sparse_compressed_tensor(
        crow_indices, col_indices, values, size, layout=_layout.sparse_bsr, **options
    )


def sparse_bsc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Size = None, **options: Any
) -> Tensor:
    """As `sparse_bsr_tensor`, column by column."""
    return sparse_compressed_tensor(
        ccol_indices, row_indices, values, size, layout=_layout.sparse_bsc, **options
    )

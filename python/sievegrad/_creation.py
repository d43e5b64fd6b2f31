"""Constructors that take Python's own data. The others are in the compiled module."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._numpy import from_numpy

Device = _types.device | str | None


def as_tensor(data: Any, dtype: _types.dtype | None = None, device: Device = None) -> Tensor:
    """`data` as a tensor, sharing the memory and graph of one that already fits."""
    if isinstance(data, np.ndarray | np.generic):
        data = from_numpy(np.asanyarray(data))
    elif not isinstance(data, Tensor):
        try:
            array = np.array(data)
        except ValueError as error:
            raise _errors.ShapeError(f"tensor: the data is not rectangular: {error}") from None
        if array.dtype == np.float64 and not hasattr(data, "dtype"):
            dtype = dtype or _types.dtype.float32
        elif dtype and dtype.name.startswith(("int", "uint")) and array.size:
            for extreme in (array.min(), array.max()):
                _core.full((), extreme, dtype=dtype)  # Refuses a number that does not fit.
        data = from_numpy(array)
    result: Tensor = data._convert(device or data.device, dtype or data.dtype)
    return result


def tensor(
    data: Any,
    *,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf with a copy of numbers, nested lists, an array or a tensor.

    Python floats give float32; arrays and tensors keep their dtype.
    """
    return as_tensor(data, dtype, device).detach().clone().requires_grad_(requires_grad)


def randint(
    low: int,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    dtype: _types.dtype | None = None,
    device: Device = None,
) -> Tensor:
    """Uniform integers on [low, high): `randint(high, size)` or `randint(low, high, size)`."""
    if size is None and isinstance(high, Sequence):
        size, high = high, None
    if high is None:
        low, high = 0, low
    if size is None or isinstance(high, Sequence):
        raise TypeError("randint: takes (high, size) or (low, high, size).")
    return _core._randint(low, high, size, dtype=dtype, device=device)


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    layout: _types.layout,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    if layout not in (_types.layout.sparse_csr, _types.layout.sparse_csc):
        raise _errors.LayoutError(f"sparse_compressed_tensor: {layout} is not compressed.")
    stored = as_tensor(values, dtype, device)
    offsets, indices = (
        as_tensor(x, None if len(x) else _types.dtype.int64, stored.device)
        for x in (compressed_indices, plain_indices)
    )
    by_row = layout is _types.layout.sparse_csr
    if size is None:
        sizes = len(offsets) - 1, int(indices.amax()) + 1 if len(indices) else 0
        size = sizes if by_row else sizes[::-1]
    build = _core._sparse_csr_tensor if by_row else _core._sparse_csc_tensor
    return build(offsets, indices, stored, size, requires_grad=requires_grad)


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **options: Any,
) -> Tensor:
    """A matrix whose row i has entries crow_indices[i] up to crow_indices[i + 1].

    Indices are checked and copied. Columns are sorted and duplicates summed, differentiably.
    The options are `dtype`, `device` and `requires_grad`.
    """
    return sparse_compressed_tensor(
        crow_indices, col_indices, values, size, layout=_types.layout.sparse_csr, **options
    )


def sparse_csc_tensor(
    ccol_indices: Any,
    row_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    **options: Any,
) -> Tensor:
    """As `sparse_csr_tensor`, column by column."""
    return sparse_compressed_tensor(
        ccol_indices, row_indices, values, size, layout=_types.layout.sparse_csc, **options
    )

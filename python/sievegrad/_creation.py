"""Constructors that take Python's own data. The others are in the compiled module."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._numpy import from_numpy

Device = _types.device | str | None


def _has_dtype(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "dtype")


def _holds_masks(data: Any) -> bool:
    """Whether it is a list of `numpy.ma` rows. Those nested deeper would lose their masks."""
    if not isinstance(data, list | tuple) or not data or not isinstance(data[0], list | tuple):
        return isinstance(data, list | tuple) and any(hasattr(row, "mask") for row in data)
    if _holds_masks(data[0]):
        raise _errors.ValueError(
            "tensor: masked arrays in nested lists. Join them with np.ma.stack."
        )
    return False


def as_tensor(data: Any, dtype: _types.dtype | None = None, device: Device = None) -> Tensor:
    """`data` as a tensor, sharing the memory and graph of one that already fits."""
    if isinstance(data, np.ndarray | np.generic):
        data = from_numpy(np.asanyarray(data))
    elif not isinstance(data, Tensor):
        build = np.ma.array if _holds_masks(data) else np.array
        try:
            array = build(data)
        except ValueError as error:
            raise _errors.ShapeError(f"tensor: the data is not rectangular: {error}") from None
        if array.dtype == np.float64 and not _has_dtype(data):
            dtype = dtype or _types.dtype.float32
        elif dtype and dtype.name.startswith(("int", "uint")) and array.size:
            for extreme in (array.min(), array.max()):
                _core.full((), extreme, dtype=dtype)  # Refuses a number that does not fit.
        data = from_numpy(array)
    result: Tensor = data._convert(device or data.device, dtype or data.dtype)
    return result


def as_indices(data: Any, device: Device = None) -> Tensor:
    """An empty list has no dtype of its own."""
    indices = as_tensor(data, None, device)
    return (
        indices.to(_types.dtype.int64)
        if indices.is_floating_point() and not indices.numel()
        else indices
    )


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
    made = as_tensor(data, dtype, device).detach().clone()
    return made.requires_grad_() if requires_grad else made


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


def block_diag(*tensors: Tensor) -> Tensor:
    """Matrices along a diagonal, in the layout of the first that is sparse."""
    return _core._block_diag(tensors)

"""Constructors that take Python's own data. The others are in the compiled module."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sievegrad import _calls, _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._numpy import from_numpy
from sievegrad._random import randint as randint  # Older pickles look for it here.

Device = _types.device | str | None

_LARGEST_RANK = 64


def _item_types(data: Any) -> set[type]:
    """The types of what nested lists hold."""
    found: set[type] = set()
    level = [data]
    for _ in range(_LARGEST_RANK):  # A list may hold itself.
        kinds = set(map(type, level))
        lists = {kind for kind in kinds if issubclass(kind, list | tuple)}
        found |= kinds - lists
        if not lists:
            return found
        nested = level if kinds == lists else (x for x in level if type(x) in lists)
        level = list(itertools.chain.from_iterable(nested))
    raise _errors.ShapeError(f"tensor: the lists are nested more than {_LARGEST_RANK} deep.")


def _with_masks(data: Any) -> Any:
    """Nested lists as one `numpy.ma` array. NumPy's own constructors drop the masks within."""
    if not isinstance(data, list | tuple) or not data:
        return np.ma.asarray(data)
    return np.ma.stack([_with_masks(item) for item in data])


def _exact_integers(data: Any, dtype: _types.dtype) -> NDArray[np.int64]:
    """For large integers, which NumPy would take through float64 or keep as objects."""
    numbers = np.array(data, dtype=object)
    for number in numbers.flat:
        if isinstance(number, int | np.integer) and not -(2**63) <= int(number) < 2**63:
            raise _errors.ValueError(
                f"tensor: {number} is outside the range of {dtype.name}. Use a floating dtype."
            )
        _core._check_fits("tensor", number, dtype)
    return numbers.astype(np.int64)


def _leaves(data: Any) -> list[Any]:
    return [x for item in data for x in _leaves(item)] if isinstance(data, list | tuple) else [data]


def _with_items(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return [_with_items(item) for item in data]
    if not isinstance(data, Tensor):
        return data
    _core._refuse_tangent(data, "tensor", "Join tensors with stack().")
    return data.item()


def _promoted(leaves: list[Any]) -> _types.dtype:
    """Here a number counts as much as a tensor."""
    each = (x.dtype if isinstance(x, Tensor) else as_tensor(x).dtype for x in leaves)
    return functools.reduce(_core.promote_types, each)


def _from_lists(data: Any, dtype: _types.dtype | None) -> tuple[Tensor, _types.dtype | None]:
    """The numbers with none changed, and the dtype that they are to have."""
    kinds = _item_types(data)
    if any(issubclass(kind, Tensor) for kind in kinds):
        leaves = _leaves(data)
        # As in PyTorch, tensors of one element stand for their numbers, without their gradients.
        if all(x.numel() == 1 for x in leaves if isinstance(x, Tensor)):
            return _from_lists(_with_items(data), dtype or _promoted(leaves))
    has_masks = any(hasattr(kind, "mask") for kind in kinds)
    try:
        array = _with_masks(data) if has_masks else np.array(data)
    except ValueError as error:
        if isinstance(error, _errors.Error):
            raise
        raise _errors.ShapeError(f"tensor: the data is not rectangular: {error}") from None
    if kinds == {float}:  # The commonest case needs none of the tests below.
        return from_numpy(array), dtype or _core.get_default_dtype()
    are_numbers = all(issubclass(kind, int | float | np.integer | np.floating) for kind in kinds)
    if array.dtype.kind not in "biuf" and not are_numbers:
        raise _calls.blame("tensor", "data", "real numbers, lists of them or a Tensor", data)
    if array.dtype in (np.float64, np.uint64, object) and are_numbers and array.size:
        are_whole = all(issubclass(kind, int | np.integer) for kind in kinds)
        wanted = dtype or (_types.dtype.int64 if are_whole else _core.get_default_dtype())
        is_integer = not wanted.is_floating_point and wanted is not _types.dtype.bool
        if is_integer and (are_whole or np.abs(array).max() >= 2**53):
            array = _exact_integers(data, wanted)
        else:
            array = array.astype(np.float64, copy=False)
    # Arrays and NumPy's float64 have a precision of their own, which Python's floats lack.
    arrays = (kind for kind in kinds if not issubclass(kind, np.generic))
    is_declared = np.float64 in kinds or any(hasattr(kind, "dtype") for kind in arrays)
    if dtype is None and array.dtype == np.float64 and not is_declared:
        dtype = _core.get_default_dtype()
    return from_numpy(array), dtype


def as_tensor(data: Any, dtype: _types.dtype | None = None, device: Device = None) -> Tensor:
    """`data` as a tensor, sharing the memory and graph of one that already fits.

    A number that `dtype` cannot hold is refused. `to(dtype)` truncates and wraps instead.
    """
    if dtype is not None and not isinstance(dtype, _types.dtype):
        raise _calls.blame("tensor", "dtype", "dtype | None", dtype)
    if isinstance(data, np.ndarray | np.generic):
        data = from_numpy(np.asanyarray(data))
    elif not isinstance(data, Tensor):
        data, dtype = _from_lists(data, dtype)
    if dtype is not None and dtype is not data.dtype:
        _core._check_fits("tensor", data, dtype)
    result: Tensor = data._convert(data.device if device is None else device, dtype or data.dtype)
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

    Python floats give the default dtype; arrays and tensors keep theirs. A number that the dtype
    cannot hold is refused: a fraction for an integer dtype, or one outside the range of any.
    """
    given = as_tensor(data, dtype, device)
    _core._refuse_tangent(given, "tensor", "Use clone() or detach().")
    made = given.detach().clone()
    return made.requires_grad_() if requires_grad else made


def block_diag(*tensors: Tensor) -> Tensor:
    """Matrices along a diagonal, in the layout of the first that is sparse."""
    return _core._block_diag(tensors)


def _options(like: Tensor, dtype: _types.dtype | None, device: Device) -> dict[str, Any]:
    return {
        "dtype": like.dtype if dtype is None else dtype,
        "device": like.device if device is None else device,
    }


def _layout(like: Tensor, layout: _types.layout | None) -> dict[str, Any]:
    if layout is None or layout is like.layout:
        return {"layout": like.layout, "blocksize": like.blocksize}
    return {"layout": layout}


def _size(caller: str, sizes: tuple[Any, ...], size: Sequence[int] | None) -> Any:
    """The size is given as arguments, as one sequence, or by name."""
    if bool(sizes) == (size is not None):
        raise _errors.TypeError(f"{caller}: takes the size once.")
    return size if size is not None else sizes[0] if len(sizes) == 1 else sizes


def new_empty(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    layout: _types.layout | None = None,
) -> Tensor:
    """`empty`, by default with this tensor's dtype, device and layout."""
    options = _options(self, dtype, device) | _layout(self, layout)
    return _core.empty(_size("new_empty", sizes, size), requires_grad=requires_grad, **options)


def new_zeros(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
    layout: _types.layout | None = None,
) -> Tensor:
    """`zeros`, by default with this tensor's dtype, device and layout."""
    options = _options(self, dtype, device) | _layout(self, layout)
    return _core.zeros(_size("new_zeros", sizes, size), requires_grad=requires_grad, **options)


def new_ones(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`ones`, by default with this tensor's dtype and device."""
    options = _options(self, dtype, device)
    return _core.ones(_size("new_ones", sizes, size), requires_grad=requires_grad, **options)


def new_full(
    self: Tensor,
    size: Sequence[int],
    fill_value: Tensor | float,
    *,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`full`, by default with this tensor's dtype and device."""
    options = _options(self, dtype, device)
    number = fill_value.item() if isinstance(fill_value, Tensor) else fill_value
    return _core.full(size, number, requires_grad=requires_grad, **options)


def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: _types.dtype | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`tensor`, by default with this tensor's dtype and device."""
    return tensor(data, requires_grad=requires_grad, **_options(self, dtype, device))


METHODS: list[Callable[..., Tensor]] = [new_empty, new_zeros, new_ones, new_full, new_tensor]

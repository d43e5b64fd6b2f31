"""NumPy arrays in and out."""

import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor

_WIDER = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
# What stands for the memory of each living array that had to be copied, by the array's id.
_originals: dict[int, Any] = {}


def is_torch_tensor(candidate: object) -> bool:
    """Answers without importing PyTorch."""
    return isinstance(candidate, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_numpy(ndarray: NDArray[Any]) -> Tensor:
    """A tensor on the array's memory.

    Note:
        - An array that is read-only, byte-swapped, unaligned or negatively strided is copied. int16
          and the wider unsigned dtypes are converted. A `numpy.ma` array gives a masked copy.
        - A write to such a copy is an error while the array exists, unless the array is read-only.
        - `array * tensor` is a tensor, and `array += tensor` writes to the array. NumPy's `out=`
          refuses a tensor.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an ndarray, not {type(ndarray).__name__}.")
    if hasattr(ndarray, "mask"):
        present = np.asarray(~np.ma.getmaskarray(ndarray))
        # NumPy moves values and mask together, as in sort(), and our mask would stay behind.
        values = from_numpy(np.asarray(ndarray)).clone()
        return _standing_for(ndarray, _core.as_masked_tensor(values, from_numpy(present)))
    if ndarray.dtype.kind == "u" and ndarray.itemsize == 8 and ndarray.max(initial=0) >= 2**63:
        raise _errors.ValueError(
            f"from_numpy: {ndarray.max()} is outside the range of int64, and there is no uint64."
        )
    name = _WIDER.get(ndarray.dtype.name, ndarray.dtype.name)
    if name not in _types.dtype.__members__:
        raise _errors.DTypeError(
            f"from_numpy: there is no dtype {ndarray.dtype}. Convert the array with astype()."
        )
    array = np.asarray(ndarray)
    if name == "bool" and array.view(np.uint8).max(initial=0) > 1:
        array = np.asarray(array.view(np.uint8) != 0)  # To NumPy any byte but 0 is True.
    shareable = (
        array.flags.writeable
        and array.flags.aligned
        and array.dtype == name
        and all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    )
    made = share(array if shareable else np.array(array, name, order="C"), _types.dtype[name])
    return made if shareable else _standing_for(ndarray, made)


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _standing_for(array: NDArray[Any], copy: Tensor) -> Tensor:
    """`copy`, which refuses writes for as long as someone could expect them in `array`."""
    if array.flags.writeable:
        owner = _owner(array)
        if id(owner) not in _originals:
            _originals[id(owner)] = _core._new_original()
            weakref.finalize(owner, _originals.pop, id(owner), None)
        _core._mark_as_copy(copy, _originals[id(owner)])
    return copy


def share(array: NDArray[Any], dtype: _types.dtype) -> Tensor:
    """The array's bits as `dtype`."""
    owner = _owner(array)
    # NumPy will not resize an array with a weak reference, even when told not to count references.
    held = [array, weakref.ref(owner)]
    if is_torch_tensor(owner.base):
        from sievegrad._torch_memory import keeper

        held.append(keeper(owner.base))
        if held[-1] is None:
            return share(array.copy(), dtype)
    return _core._share_array(array, dtype, held)


def bits(x: Tensor) -> NDArray[Any]:
    """The memory of a strided CPU tensor. bfloat16, which NumPy lacks, is seen as uint16."""
    name = "uint16" if x.dtype is _types.dtype.bfloat16 else x.dtype.name
    return _core._share_tensor(x, np.dtype(name))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def numpy(self: Tensor, *, force: bool = False) -> NDArray[Any]:
    """An array on the memory of a strided CPU tensor. `force` detaches and moves it first.

    A masked tensor gives a `numpy.ma` array with a copy of the values. That is read-only, as is the
    array of a copy that stands for a view, since a write to either would be lost.
    """
    if force:
        self = self.detach()._convert("cpu", self.dtype)
    if self.is_sparse:
        raise _errors.LayoutError("numpy: the tensor is sparse. Call to_dense() or to_scipy().")
    if self.requires_grad:
        raise _errors.AutogradError("numpy: the tensor requires grad. Call detach() first.")
    _core._refuse_tangent(self, "numpy", "Call detach() first.")
    if self.dtype is _types.dtype.bfloat16:
        raise _errors.DTypeError("numpy: NumPy has no bfloat16. Call float() first.")
    if self.is_masked:
        absent = np.asarray(~bits(self.get_mask()))
        return np.ma.MaskedArray(_read_only(bits(self.get_data())), _read_only(absent))
    return _read_only(bits(self)) if _core._stands_for_view(self) else bits(self)


def as_array(
    self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    if self.is_masked:
        raise _errors.LayoutError("NumPy would drop the mask. Call numpy() or to_tensor(fill).")
    array = numpy(self)
    if copy is False and dtype is not None and array.dtype != dtype:
        raise _errors.ValueError(f"converting {self.dtype} to {dtype} needs a copy.")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))


def tolist(self: Tensor) -> Any:
    """The elements of a strided tensor as nested lists, with None for absent ones."""
    return numpy(self.float() if self.dtype is _types.dtype.bfloat16 else self, force=True).tolist()

"""Any tensor as strided tensors and a description, and the copies that are built on that."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sievegrad import _core, _errors, _numpy, _types
from sievegrad._core import Tensor

_PICKLE_VERSION = 1


def to_parts(x: Tensor) -> tuple[dict[str, Any], list[Tensor]]:
    """A description of plain values; and the index arrays, any mask, and last the values."""
    description = {"layout": x.layout.name, "shape": tuple(x.shape), "is_masked": x.is_masked}
    return description, _core._to_parts(x)


def from_parts(description: Mapping[str, Any], parts: Sequence[Tensor]) -> Tensor:
    """The reverse of `to_parts`. Indices are checked."""
    if description["layout"] not in _types.layout.__members__:
        raise _errors.LayoutError(f"from_parts: there is no layout {description['layout']!r}.")
    layout = _types.layout[description["layout"]]
    return _core._from_parts(
        layout, description["shape"], description.get("is_masked", False), parts
    )


def _like(kind: type[Tensor], data: Tensor, requires_grad: bool) -> Tensor:
    """An instance of a subclass, made without its own constructor, as pickle makes others."""
    made = Tensor.__new__(kind)
    Tensor.__init__(made, data)
    return made.requires_grad_(requires_grad)


# Pickles name this function, so its module, name and first argument must stay.
def unpickle(
    version: int,
    kind: type[Tensor],
    description: Mapping[str, Any],
    arrays: Sequence[tuple[str, NDArray[Any]]],
    device: str,
    requires_grad: bool,
) -> Tensor:
    if version != _PICKLE_VERSION:
        raise _errors.ValueError(f"the pickled tensor has format {version}. Upgrade sievegrad.")
    parts = [
        _numpy.share(np.array(array, array.dtype.name, order="C"), _types.dtype[name])
        for name, array in arrays
    ]
    return _like(kind, from_parts(description, parts).to(device), requires_grad)


# Pickles name this function too.
def unpickle_meta(
    kind: type[Tensor], options: Mapping[str, Any], is_transposed: bool, requires_grad: bool
) -> Tensor:
    made = _core.empty(device="meta", **options)
    return _like(kind, made.t() if is_transposed else made, requires_grad)


def _meta_arguments(x: Tensor) -> tuple[Any, ...]:
    if None in x.shape:
        raise _errors.DeviceError(
            f"pickle: the shape {x.shape} depends on values, and a tensor on the meta device has "
            "none. Pickle the tensor that it came from."
        )
    options = {"size": tuple(x.shape), "layout": x.layout, "dtype": x.dtype, "masked": x.is_masked}
    is_transposed = False
    if x.layout is _types.layout.sparse_semi_structured:
        is_transposed = x.indices().shape[0] != x.shape[0]
        options["size"] = tuple(x.shape[::-1] if is_transposed else x.shape)
    elif x.is_sparse:
        options |= {"blocksize": x.blocksize, "dense_dim": x.dense_dim(), "nnz": x.nnz}
        options["index_dtype"] = _core._to_parts(x)[0].dtype
    return type(x), options, is_transposed, x.requires_grad


def reduce(self: Tensor) -> tuple[Any, ...]:
    if self.is_meta:
        return unpickle_meta, _meta_arguments(self), vars(self) or None
    description, parts = to_parts(self.detach().to("cpu"))
    arrays = [(part.dtype.name, _numpy.bits(part)) for part in parts]
    arguments = (
        _PICKLE_VERSION,
        type(self),
        description,
        arrays,
        str(self.device),
        self.requires_grad,
    )
    return unpickle, arguments, vars(self) or None


def shallow_copy(self: Tensor) -> Tensor:
    """A leaf on the same memory, as in PyTorch."""
    made = _like(type(self), self.detach(), self.requires_grad)
    vars(made).update(vars(self))
    return made


def deepcopy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not self.is_leaf:
        raise _errors.AutogradError("deepcopy: the tensor is not a leaf. Use clone() or detach().")
    _core._refuse_tangent(self, "deepcopy", "Use clone() or detach().")
    made = memo[id(self)] = _like(type(self), self.detach().clone(), self.requires_grad)
    vars(made).update(copy.deepcopy(vars(self), memo))
    if self.grad is not None:
        made.grad = self.grad.detach().clone()
    return made

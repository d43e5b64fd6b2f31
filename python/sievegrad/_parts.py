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
    """Takes a tensor of any layout apart into strided tensors.

    Use it to store or send a tensor by means that know only dense arrays.

    Args:
        x: Any tensor.

    Returns:
        A dict of plain values with the keys "layout", "shape" and "is_masked", and a list of
        strided tensors. The list holds the index arrays in the order of the layout's constructor,
        then the mask if there is one, and last the values.

    Note:
        - The values are differentiable. They are a view, or for a masked tensor a copy with zeros
          at the absent entries.
        - A 2:4 matrix gives its `indices()` and its flat values.

    Example:
        >>> description, parts = sg.to_parts(sg.tensor([[0, 5], [7, 0]]).to_sparse_csr())
        >>> description
        {'layout': 'sparse_csr', 'shape': (2, 2), 'is_masked': False}
        >>> [part.tolist() for part in parts]
        [[0, 1, 2], [1, 0], [5, 7]]
    """
    description = {"layout": x.layout.name, "shape": tuple(x.shape), "is_masked": x.is_masked}
    return description, _core._to_parts(x)


def from_parts(description: Mapping[str, Any], parts: Sequence[Tensor]) -> Tensor:
    """Puts a tensor together from what `to_parts` gave, and checks its indices.

    Args:
        description: A mapping with "layout", "shape" and optionally "is_masked".
        parts: The index arrays, the mask if there is one, and the values.

    Returns:
        The tensor, which is differentiable in the values.

    Raises:
        LayoutError: The layout's name is unknown.
        ValueError: The count or the shapes of the parts do not suit the description.
        IndexError: An index is out of range.

    Example:
        >>> parts = [sg.tensor([[0, 2]]), sg.tensor([5, 7])]
        >>> sg.from_parts({"layout": "sparse_coo", "shape": (3,)}, parts).to_dense().tolist()
        [5, 0, 7]
    """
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

"""The methods of Tensor that only spell other ones in PyTorch's or Python's way."""

import builtins
import html
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeGuard, overload

from sievegrad import (
    _calls,
    _core,
    _creation,
    _dlpack,
    _errors,
    _exchange,
    _formats,
    _numpy,
    _parts,
    _positions,
    _shapes,
    _statistics,
    _typed,
    _types,
    _ufuncs,
)
from sievegrad._core import Size, Tensor
from sievegrad._positions import Selected
from sievegrad._random import normal_, uniform_
from sievegrad.autograd._passes import chosen_inputs


class RemovableHandle:
    """Removes the hook that it came from, also at the end of a `with` block."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self.remove = remove

    def __enter__(self) -> "RemovableHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Adds d(self)/d(leaf), weighted by `gradient` in any layout, to every leaf's `grad`.

    With `inputs`, only their `grad` changes, and those that are no leaves retain theirs.
    """
    _core._backward([self], [gradient], retain_graph, create_graph, chosen_inputs(inputs))


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls `hook` with each gradient of this tensor. A result replaces the gradient."""
    return RemovableHandle(_core._register_hook(self, hook))


def to(
    self: Tensor,
    *targets: _types.dtype | _types.device | str | Tensor | bool | None,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: _types.memory_format | None = None,
) -> Tensor:
    """This tensor in a dtype, on a device, or with those of another tensor. Differentiable."""
    flags = [target is True for target in targets if isinstance(target, builtins.bool)]
    copy = copy or (len(flags) > 1 and flags[1])  # PyTorch's order is non_blocking, copy.
    for target in targets[: len(targets) - len(flags)]:
        if isinstance(target, Tensor) and dtype is None and device is None:
            dtype, device = target.dtype, target.device
        elif isinstance(target, _types.dtype) and dtype is None:
            dtype = target
        elif isinstance(target, _types.device | str) and device is None:
            device = target
        elif isinstance(target, Tensor | _types.dtype | _types.device | str):
            raise _errors.TypeError("to: the dtype or the device was given twice.")
        elif target is not None:
            raise _calls.wrong_type("to", "the target", "dtype | device | str | Tensor", target)
    result = self._convert(
        self.device if device is None else device, self.dtype if dtype is None else dtype
    )
    result = result.clone() if copy and result is self else result
    return result if memory_format is None else _formats.arranged("to", result, memory_format)


def type_as(self: Tensor, other: Tensor) -> Tensor:
    """This tensor with the dtype and the device of `other`."""
    if not isinstance(other, Tensor):
        raise _calls.wrong_type("type_as", "other", "Tensor", other)
    return self._convert(other.device, other.dtype)


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """isinstance(obj, Tensor)."""
    return isinstance(obj, Tensor)


def detach_(self: Tensor) -> Tensor:
    """Takes this tensor out of the graph. What was computed from it earlier stays in."""
    if self.is_leaf:
        return self.requires_grad_(False)
    Tensor.__init__(self, self)
    return self


def cpu(self: Tensor) -> Tensor:
    """to("cpu")."""
    return to(self, "cpu")


def cuda(self: Tensor, device: int = 0) -> Tensor:
    """to("cuda:n")."""
    return to(self, f"cuda:{device}")


def _caster(dtype: _types.dtype) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return to(self, dtype)

    cast.__doc__ = f"to({dtype.name})."
    return cast


@overload
def size(self: Tensor) -> Size: ...
@overload
def size(self: Tensor, dim: int) -> int: ...
def size(self: Tensor, dim: int | None = None) -> Size | int:
    """The shape, or the size of one dimension."""
    if dim is not None and not hasattr(dim, "__index__"):
        raise _calls.wrong_type("size", "dim", "int | None", dim)
    if dim is not None and not -self.ndim <= dim < self.ndim:
        raise _errors.IndexError(f"size: dimension {dim} is out of range for shape {self.shape}.")
    return self.shape if dim is None else self.shape[dim]


def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """`amax` of everything; (values, indices) along `dim`; or `maximum` with a second tensor."""
    if dim is None:
        return _core.amax(input, None, keepdim)
    if isinstance(dim, Tensor):
        if keepdim:
            raise _errors.TypeError("max: keepdim is for a dimension, not a second tensor.")
        return _core.maximum(input, dim)
    return Selected(*_core._max(input, dim, keepdim))


def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """`amin` of everything; (values, indices) along `dim`; or `minimum` with a second tensor."""
    if dim is None:
        return _core.amin(input, None, keepdim)
    if isinstance(dim, Tensor):
        if keepdim:
            raise _errors.TypeError("min: keepdim is for a dimension, not a second tensor.")
        return _core.minimum(input, dim)
    return Selected(*_core._min(input, dim, keepdim))


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; along `dim`, (values, indices)."""
    if dim is None:
        return _core._median(input, (), keepdim)
    return Selected(_core._median(input, dim, keepdim), _core._argmedian(input, dim, keepdim))


def to_tensor(self: Tensor, value: float | None = None, *, fill: float | None = None) -> Tensor:
    """Returns a plain tensor, with a value of your choice at the absent entries.

    Args:
        value: The value for the absent entries. A sparse tensor takes only 0.
        fill: Another name for `value`. Give one of the two.

    Returns:
        A differentiable tensor without a mask, in the same layout.

    Raises:
        LayoutError: The tensor is sparse and masked, and the value is not 0.

    Example:
        >>> x = sg.masked.masked_tensor(sg.tensor([1, 2, 3]), sg.tensor([True, False, True]))
        >>> x.to_tensor(-1).tolist()
        [1, -1, 3]
    """
    chosen = fill if value is None else value
    if chosen is None or (value is not None and fill is not None):
        raise _errors.TypeError("to_tensor: takes one value for the absent entries.")
    return _core._to_tensor(self, chosen)


def fill_(self: Tensor, value: Tensor | float) -> Tensor:
    """Sets every stored entry to a number, or differentiably to a tensor without dimensions."""
    if not isinstance(value, Tensor):
        return _core._fill_(self, value)
    if value.ndim:
        raise _errors.ShapeError(f"fill_: value has shape {value.shape}. Use copy_.")
    return self.copy_(_core.ones_like(self) * value if self.is_sparse else value)


def zero_(self: Tensor) -> Tensor:
    """Sets every stored entry to 0."""
    return _core._fill_(self, 0)


def clamp_min_(self: Tensor, min: Tensor | float) -> Tensor:
    """clamp_(min=min)."""
    return self.clamp_(min)


def clamp_max_(self: Tensor, max: Tensor | float) -> Tensor:
    """clamp_(max=max)."""
    return self.clamp_(None, max)


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """self += value * tensor1 * tensor2."""
    return self.add_(_core.mul(tensor1, tensor2), alpha=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """self += value * tensor1 / tensor2."""
    return self.add_(_core.div(tensor1, tensor2), alpha=value)


def length(self: Tensor) -> int:
    if self.ndim == 0:
        raise _errors.TypeError("a tensor without dimensions has no length.")
    size: int | None = self.shape[0]
    if size is None:
        raise _errors.DeviceError(
            "len: the length depends on values, and a tensor on the meta device has none. "
            "Use where() or a masked tensor, which keep the shape."
        )
    return size


def iterate(self: Tensor) -> Iterator[Tensor]:
    return (self[position] for position in range(length(self)))


def contains(self: Tensor, value: Tensor | float) -> bool:
    return bool(self.eq(value).any())


def as_bool(self: Tensor) -> bool:
    return bool(self.item())


def as_float(self: Tensor) -> float:
    _core._refuse_tangent(self, "float", "Compute with the tensor, or call item() for its value.")
    return float(self.item())


def as_int(self: Tensor) -> int:
    return int(self.item())


def as_index(self: Tensor) -> int:
    if self.is_floating_point() or self.numel() != 1:
        raise _errors.TypeError("only an integer tensor of one element can be an index.")
    return as_int(self)


def formatted(self: Tensor, specification: str) -> str:
    if self.is_meta and not specification:
        return repr(self)
    if self.ndim == 0 and not self.count():
        return "--"
    return format(self.item() if self.ndim == 0 else repr(self), specification)


def reflected_matmul(self: Tensor, other: object) -> Any:
    return _calls.decline_operand("@", other)


def as_html(self: Tensor) -> str | None:
    """What notebooks show: the text, and the pattern or mask if there is one."""
    if self.is_meta or not (self.is_sparse or self.is_masked):
        return None
    return f"<div>{_core.pattern_svg(self)}<pre>{html.escape(repr(self))}</pre></div>"


def install() -> None:
    """Adds these methods, and those of the exchange modules, to Tensor."""
    named: list[Callable[..., Any]] = [
        *(backward, register_hook, to, cpu, cuda, size, max, min, median, to_tensor),
        *(type_as, detach_, fill_, _typed.new, clamp_min_, clamp_max_),
        *(zero_, addcmul_, addcdiv_, uniform_, normal_),
        *(*_creation.METHODS, *_positions.METHODS, *_shapes.METHODS, *_statistics.METHODS),
        *(_numpy.numpy, _numpy.tolist, _exchange.to_scipy, _exchange.to_torch),
    ]
    casts = {"half": "float16", "float": "float32", "double": "float64", "int": "int32"}
    casts |= {"long": "int64", "bool": "bool", "bfloat16": "bfloat16"}
    members: dict[str, builtins.object] = {
        **{method.__name__: method for method in named},
        **{name: _caster(_types.dtype[dtype]) for name, dtype in casts.items()},
        "__len__": length,
        "__iter__": iterate,
        "__contains__": contains,
        "__bool__": as_bool,
        "__float__": as_float,
        "__int__": as_int,
        "__index__": as_index,
        "__format__": formatted,
        "_repr_html_": as_html,
        "type": _typed.type_of,
        "__rmatmul__": reflected_matmul,
        "__array__": _numpy.as_array,
        "__array_priority__": 1000,  # So that `array * tensor` comes to us.
        "__array_ufunc__": _ufuncs.ArrayUfunc(),
        "__dlpack__": _dlpack.dlpack,
        "__dlpack_device__": _dlpack.dlpack_device,
        "__reduce__": _parts.reduce,
        "__copy__": _parts.shallow_copy,
        "__deepcopy__": _parts.deepcopy,
    }
    for name, member in members.items():
        if name in casts:
            member.__qualname__ = name  # type: ignore[attr-defined]  # Python's errors show it.
        setattr(Tensor, name, member)

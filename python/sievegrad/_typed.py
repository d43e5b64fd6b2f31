"""PyTorch's older names for a dtype with its constructor, such as `LongTensor`."""

from typing import Any, ClassVar

from sievegrad import _calls, _core, _creation, _errors, _types
from sievegrad._core import Size, Tensor
from sievegrad._creation import Device


def _construct(name: str, dtype: _types.dtype, data: tuple[Any, ...], device: Device) -> Tensor:
    if len(data) == 1 and isinstance(data[0], Size):
        data = data[0]
    elif len(data) == 1 and (isinstance(data[0], Tensor) or not _is_size(data[0])):
        if not hasattr(data[0], "__len__"):
            raise _calls.wrong_type(name, "data", "sizes | a sequence of numbers", data[0])
        return _creation.tensor(data[0], dtype=dtype, device=device)
    elif not data:
        data = (0,)
    if not all(map(_is_size, data)):
        raise _calls.wrong_type(name, "the sizes", "int", data)
    return _core.empty(data, dtype=dtype, device=device)


def _is_size(value: object) -> bool:
    return hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0


def new_tensor_object(*data: Any, device: Device = None, **others: object) -> Tensor:
    """What `Tensor(...)` holds, unless it is given one tensor."""
    if others:
        raise _errors.TypeError(f"Tensor: takes no {', '.join(others)}. Use sievegrad.tensor.")
    return _construct("Tensor", _core.get_default_dtype(), data, device)


def new(self: Tensor, *data: Any, device: Device = None) -> Tensor:
    """`Tensor(...)`, with this tensor's dtype and device."""
    return _construct("new", self.dtype, data, self.device if device is None else device)


class _TensorType(type):
    dtype: _types.dtype

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and type_of(value) == f"sievegrad.{cls.__name__}"


class _Typed(metaclass=_TensorType):
    dtype: ClassVar[_types.dtype]

    def __new__(cls, *data: Any, device: Device = None) -> Tensor:  # type: ignore[misc]
        return _construct(cls.__name__, cls.dtype, data, device)


class BoolTensor(_Typed):
    """Makes a tensor of bool, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.bool


class ByteTensor(_Typed):
    """Makes a tensor of uint8, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.uint8


class CharTensor(_Typed):
    """Makes a tensor of int8, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.int8


class IntTensor(_Typed):
    """Makes a tensor of int32, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.int32


class LongTensor(_Typed):
    """Makes a tensor of int64, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.int64


class HalfTensor(_Typed):
    """Makes a tensor of float16, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.float16


class BFloat16Tensor(_Typed):
    """Makes a tensor of bfloat16, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.bfloat16


class FloatTensor(_Typed):
    """Makes a tensor of float32, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.float32


class DoubleTensor(_Typed):
    """Makes a tensor of float64, from a sequence of numbers or uninitialised from sizes."""

    dtype = _types.dtype.float64


_NAMES = {kind.dtype: kind.__name__ for kind in _Typed.__subclasses__()}


def type_of(
    self: Tensor, dtype: _types.dtype | type | str | None = None, non_blocking: bool = False
) -> Any:
    """`to(dtype)`, also for a type such as `LongTensor` or its name. Without one, that name."""
    if dtype is None:
        spaces = "cuda." * self.is_cuda + "sparse." * self.is_sparse
        return f"sievegrad.{spaces}{_NAMES[self.dtype]}"
    if isinstance(dtype, _types.dtype):
        return self.to(dtype)
    if dtype is Tensor:
        dtype = FloatTensor
    if isinstance(dtype, _TensorType):
        dtype = f"sievegrad.{dtype.__name__}"
    if not isinstance(dtype, str):
        raise _calls.wrong_type("type", "dtype", "dtype | str | None", dtype)
    library, *path = dtype.split(".")
    named = [own for own, name in _NAMES.items() if path[-1:] == [name]]
    spaces = ".".join(path[:-1])
    places = ("sparse", "cuda.sparse") if self.is_sparse else ("", "cuda")
    if library not in ("sievegrad", "torch") or not named or spaces not in ("", "cuda", *places):
        raise _errors.ValueError(f"type: {dtype!r} names no type that this tensor can have.")
    wants_cuda = spaces.startswith("cuda")
    device = self.device if wants_cuda == self.is_cuda else "cuda" if wants_cuda else "cpu"
    return self.to(device, named[0])

"""The types that describe a tensor. dtype and layout list their members in the order of C++."""

from __future__ import annotations

import builtins
import enum
import math
from typing import Any

from sievegrad import _core


class _Named(enum.Enum):
    def __repr__(self) -> str:
        return f"sievegrad.{self.name}"

    __str__ = __repr__


class dtype(_Named):
    """The type of a tensor's elements."""

    bool = "bool"
    uint8 = "uint8"
    int8 = "int8"
    int32 = "int32"
    int64 = "int64"
    float16 = "float16"
    bfloat16 = "bfloat16"
    float32 = "float32"
    float64 = "float64"

    @property
    def is_floating_point(self) -> builtins.bool:
        """Whether the elements are real floating-point numbers."""
        return "float" in self.name

    @property
    def is_differentiable(self) -> builtins.bool:
        """Whether tensors of this type can have gradients."""
        return self.is_floating_point


class layout(_Named):
    """How a tensor's entries are stored."""

    strided = "strided"
    sparse_csr = "sparse_csr"
    sparse_csc = "sparse_csc"
    sparse_coo = "sparse_coo"
    sparse_bsr = "sparse_bsr"
    sparse_bsc = "sparse_bsc"
    sparse_semi_structured = "sparse_semi_structured"


class memory_format(_Named):
    """The order of a strided tensor's elements in memory. `preserve_format` asks for none."""

    contiguous_format = "contiguous_format"
    preserve_format = "preserve_format"
    channels_last = "channels_last"
    channels_last_3d = "channels_last_3d"


class _Limits:
    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class finfo(_Limits):
    """A floating dtype's `bits`, `eps`, `min`, `max`, `tiny` or `smallest_normal`, `resolution`."""

    def __init__(self, type: dtype | None = None) -> None:
        type = _core.get_default_dtype() if type is None else type
        self.bits, self.eps, self.min, self.max, self.smallest_normal = _core._finfo(type)
        self.tiny = self.smallest_normal
        self.resolution = 10.0 ** -int(-math.log10(self.eps))
        self.dtype = type.name


class iinfo(_Limits):
    """An integer dtype's `bits`, `min` and `max`."""

    def __init__(self, type: dtype) -> None:
        self.bits, self.min, self.max = _core._iinfo(type)
        self.dtype = type.name


class device:
    """Where a tensor's memory lives: "cpu", "cuda" (the first GPU), "cuda:n" or "meta"."""

    __slots__ = ("_name",)

    def __init__(self, type: str | device, index: int | None = None) -> None:
        self._name = _core._canonical_device(str(type) if index is None else f"{type}:{index}")

    @property
    def type(self) -> str:
        """One of "cpu", "cuda" and "meta"."""
        return self._name.partition(":")[0]

    @property
    def index(self) -> int | None:
        """The GPU's number; None off a GPU."""
        return int(self._name.partition(":")[2]) if self.type == "cuda" else None

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"device({self._name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self._name,)


for _public in (dtype, layout, memory_format, device):
    _public.__module__ = "sievegrad"  # What pickles name.

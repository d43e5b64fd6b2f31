"""dtype, layout and device. The enumerations list their members in the order of the C++ ones."""

from __future__ import annotations

import builtins
import enum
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


for _public in (dtype, layout, device):
    _public.__module__ = "sievegrad"  # What pickles name.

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
    """The type of a tensor's elements.

    Note:
        A number that you pass arrives as it is, or the call raises `ValueError`. Only `to(dtype)`,
        and its short forms such as `long()`, truncate and wrap.

        - An integer dtype takes the whole numbers of its range, also as floats. It refuses
          fractions and NaN. A tensor that is written into an integer one is checked too.
        - A floating dtype rounds a number to its precision, but refuses a finite one that would
          become infinite. `bool` takes the truth of any number.
        - This holds for constructors, `fill_`, assignment, `masked_fill`, `where`, `clamp`, `pad`,
          `scatter`, `to_tensor` and `alpha`, and in C++ for `item<T>()` and `to_vector<T>()`.
        - `arange` with an integer dtype needs a whole start and step. `randint` and `randperm` need
          a dtype that holds every integer of their range. `linspace` needs ends that the dtype
          holds.
        - Results are not checked. Integer sums and products wrap, and floating ones overflow to
          infinity, as in PyTorch.

        Promotion is PyTorch's: a number, or a tensor without dimensions, changes the result's dtype
        only if it is of a higher kind.

        - `x + 300` is refused for uint8, and so is `x ** -1` for any integer dtype.
        - `x * 1e40` for float32, and `x * 1e5` for float16, are computed in a wider dtype and
          rounded once. Likewise, for a half dtype, `x * 0.1` is computed in float32.
        - `x < 300` for uint8, `x > 1e5` for float16, and integers against floats compare without
          rounding or wrapping the number. In `x == 0.1` the fraction rounds to the floating dtype
          of `x`, as the elements did.

        Python's floats, new tensors and layers have the default dtype, which all threads share. So
        does the result when integers are divided, meet a float, or enter a function such as `exp`.
        Arrays and files keep their own dtypes.
    """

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
    """Where a tensor's memory lives: "cpu", "cuda" (the first GPU), "cuda:n" or "meta".

    Note:
        A tensor on "meta" has a type and no memory. A sparse one keeps its stored count and drops
        its positions. Where the positions would decide a result's count, `nnz` and `nbytes` are
        None.

        - The count stays known through functions of the stored values, operands on one pattern,
          transposing, reshaping, joining, conversions that keep or drop blocks, `prune` and
          `sparsify` of a strided weight, and gradients of leaves.
        - A constructor from index arrays assumes that they hold no duplicates.
        - The count is unknown after merges of different patterns, sparse x sparse products, slices,
          broadcasting, and conversions from strided or into blocks. It is also unknown for sparse
          embedding gradients, and for `empty` without `nnz`.

        A size that depends on values is None in `shape`, and so are `numel()`, `nnz` and `nbytes`.
        Operations, `backward` and exported programs carry such a tensor along.

        - Unknown sizes come from the values and indices of a tensor with an unknown count. They
          also come from `nonzero`, `unique`, `bincount`, indexing by a bool mask,
          `repeat_interleave` with a tensor of counts and no `output_size`, and `one_hot` without
          `num_classes`.
        - A size that is shown is the real one, but some operations give None for more sizes than
          they must.
        - Whatever needs an unknown size as a number is refused: `len`, iterating, pickling, being
          an input of `export`, splitting along it, picking a position in it, and matching it with a
          known size other than 1.

        A leaf that requires grad becomes a leaf of its own in `to("meta")`, since no gradient can
        come back. A 2:4 tensor with a mask on another pattern becomes CSR on "meta", where a real
        run keeps 2:4 if the mask lies within its entries.
    """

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

"""Reshaping, joining and products, where PyTorch has other names or takes other arguments."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

from sievegrad import _core, _errors
from sievegrad._core import Tensor


def _listed(given: tuple[Any, ...]) -> Any:
    """The arguments of a function that takes them one by one, or as one sequence."""
    return given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given


def _shape_of(caller: str, other: Tensor) -> tuple[int, ...]:
    if not isinstance(other, Tensor):
        raise _errors.TypeError(f"{caller}: other must be Tensor, not {type(other).__name__}.")
    if any(size is None for size in other.shape):
        raise _errors.DeviceError(f"{caller}: the shape depends on values, which meta lacks.")
    return other.shape


def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """expand(other.shape)."""
    return self.expand(_shape_of("expand_as", other))


def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """reshape(other.shape)."""
    return self.reshape(_shape_of("reshape_as", other))


def view_as(self: Tensor, other: Tensor) -> Tensor:
    """view(other.shape)."""
    return self.view(_shape_of("view_as", other))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """input.expand(size)."""
    return Tensor.expand(input, size)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Each tensor, expanded to the common shape."""
    return tuple(_core._broadcast_tensors(tensors))


def broadcast_shapes(*shapes: int | Sequence[int]) -> _core.Size:
    """The common shape under NumPy's rules."""
    common: list[int] = []
    for given in shapes:
        shape = given if isinstance(given, Sequence) else [given]
        common = [1] * (len(shape) - len(common)) + common
        for d, size in enumerate(shape, len(common) - len(shape)):
            if size < 0 or (size != 1 and common[d] not in (1, size)):
                raise _errors.ShapeError(f"broadcast_shapes: the shapes {shapes} do not broadcast.")
            common[d] = common[d] if size == 1 else size
    return _core.Size(common)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: Literal["ij", "xy"] | None = None
) -> tuple[Tensor, ...]:
    """Each vector, expanded along the dimensions of the others. "xy" swaps the first two."""
    return tuple(_core._meshgrid(_listed(tensors), "ij" if indexing is None else indexing))


def moveaxis(
    input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """movedim."""
    return _core.movedim(input, source, destination)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """transpose."""
    return _core.transpose(input, axis0, axis1)


def tile(input: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    """`repeat`, with counts of 1 in front where there are too few."""
    counts = [*(dims if isinstance(dims, Sequence) else [dims]), *more]
    return _core._repeat(input, [1] * (Tensor.dim(input) - len(counts)) + counts)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    while Tensor.dim(x) < rank:
        x = x.unsqueeze(2 if x.ndim == 2 else 0)
    return x


def _each_with_rank(given: tuple[Any, ...], rank: int) -> Any:
    if len(given) == 1 and isinstance(given[0], Tensor):
        return _with_rank(given[0], rank)
    return tuple(_with_rank(x, rank) for x in _listed(given))


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """A tensor, or a tuple of several, with a dimension added to each number."""
    return _each_with_rank(tensors, 1)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """The same with two dimensions or more. A vector becomes [1, n]."""
    return _each_with_rank(tensors, 2)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """The same with three or more. A vector becomes [1, n, 1], and a matrix [m, n, 1]."""
    return _each_with_rank(tensors, 3)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins vectors end to end, and anything larger along dimension 1."""
    parts = [_with_rank(x, 1) for x in tensors]
    return _core.cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along dimension 0, where a vector is a row."""
    return _core.cat([_with_rank(x, 2) for x in tensors])


def tensor_split(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | Tensor | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """That many pieces along `dim`, as equal as can be, or the slices between those positions."""
    given = [cuts for cuts in (indices_or_sections, sections, indices) if cuts is not None]
    if len(given) != 1:
        raise _errors.TypeError("tensor_split: takes either indices or sections.")
    cuts: Any = given[0]
    if isinstance(cuts, Tensor):
        cuts = cuts.tolist()
    if isinstance(cuts, Sequence) or getattr(cuts, "ndim", 0) > 0:
        return tuple(_core._tensor_split_indices(input, list(cuts), dim))
    return tuple(_core._tensor_split(input, cuts, dim))


def tensordot(
    a: Tensor, b: Tensor, dims: int | Sequence[int | Sequence[int]] | Tensor = 2
) -> Tensor:
    """The sum of products over two lists of dimensions, or the last `dims` of a and first of b."""
    given: Any = dims
    if isinstance(given, Tensor):
        given = given.item() if given.numel() == 1 else given.tolist()
    if isinstance(given, Sequence) and len(given) == 2:
        return _core._tensordot(a, b, *given)
    most = min(Tensor.dim(a), Tensor.dim(b))
    if isinstance(given, Sequence) or not 0 <= operator.index(given) <= most:
        raise _errors.ValueError(
            f"tensordot: dims is {dims}, but must be two lists, or a count from 0 to {most}."
        )
    return _core._tensordot(a, b, range(-given, 0), range(given))


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, by default along the first dimension of size 3."""
    if dim is None:
        dim = next((d for d in range(Tensor.dim(input)) if input.shape[d] == 3), -1)
    return _core.cross(input, other, dim=dim)


METHODS: list[Callable[..., Any]] = [
    *(expand_as, reshape_as, view_as, broadcast_to, moveaxis, swapaxes, tile, tensor_split),
    cross,
]

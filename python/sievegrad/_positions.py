"""Sorting, searching and cutting, with PyTorch's arguments and kinds of results."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, overload

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor


class Selected(NamedTuple):
    """What `sort` and `topk` give, and `max`, `min` and `median` along a dimension."""

    values: Tensor
    indices: Tensor


def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Selected:
    """(values, indices) in order along `dim`. Always stable. NaN is largest; absent comes last."""
    return Selected(*_core._sort(input, dim, descending))


def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices of `sort`."""
    return _core._argsort(input, dim, descending)


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selected:
    """(values, indices) of the k largest or smallest along `dim`, always in order."""
    return Selected(*_core._topk(input, k, dim, largest))


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The [count, ndim] coordinates of the nonzeros, or a vector for each dimension."""
    if as_tuple:
        return unbind(_core._nonzero(input if Tensor.dim(input) else input[None]), 1)
    return _core._nonzero(input)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Tensor | float, other: Tensor | float) -> Tensor: ...
def where(
    condition: Tensor, input: Tensor | float | None = None, other: Tensor | float | None = None
) -> Tensor | tuple[Tensor, ...]:
    """input where the bool condition holds, else other. Without them, `nonzero` as a tuple."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise _errors.TypeError("where: takes both input and other, or neither.")
    return _core._where(condition, input, other)


def argwhere(input: Tensor) -> Tensor:
    """nonzero."""
    return _core._nonzero(input)


def count_nonzero(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """(input != 0).sum(dim)."""
    return _core.ne(input, 0).sum(dim)


def bucketize(
    input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """searchsorted(boundaries, input)."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices, ascending; if asked, each one's place and their counts.

    All NaNs count as one.
    """
    return _as_asked(_core._unique(input, dim), return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique` that merges only equal neighbours, and so keeps the order. No NaN equals another.

    Absent elements are left out. The single elements of a plain sparse tensor have no inverse.
    """
    results = _core._unique_consecutive(input, dim)
    if return_inverse and results[1] is None:
        raise _errors.LayoutError(
            "unique_consecutive: the inverse would fill every unstored entry. Call to_dense() "
            "first, or ask for the counts."
        )
    return _as_asked(results, return_inverse, return_counts)


def _as_asked(results: tuple[Tensor, ...], return_inverse: bool, return_counts: bool) -> Any:
    values, inverse, counts = results
    extras = ([inverse] if return_inverse else []) + ([counts] if return_counts else [])
    return (values, *extras) if extras else values


def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """For each value, the count of elements below it, or on the right side not above it.

    A `sorter` is the `argsort` of a sequence that is not sorted.
    """
    if side not in (None, "right", "left") or (right and side == "left"):
        raise _errors.ValueError("searchsorted: side is 'left' or 'right', and must suit right.")
    if not isinstance(input, Tensor):
        like = _core.detach(sorted_sequence)
        # A float rounds as the sequence's own elements did, and stays exact among integers.
        floating = like.dtype if like.is_floating_point() else _types.dtype.float64
        dtype = floating if isinstance(input, float) else None
        input = _core.full((), input, dtype=dtype, device=like.device)
    if sorter is not None:
        if Tensor.size(sorter) != Tensor.size(sorted_sequence):
            raise _errors.ShapeError("searchsorted: sorter must have the shape of the sequence.")
        sorted_sequence = _core.gather(sorted_sequence, -1, sorter)
    counts = _core._searchsorted(sorted_sequence, input, right or side == "right")
    return counts.int() if out_int32 else counts


def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Pieces of one size, or of the listed sizes, along `dim`. Views of a strided tensor."""
    if isinstance(split_size_or_sections, Sequence):
        return tuple(_core._split_with_sizes(tensor, split_size_or_sections, dim))
    return tuple(_core._split(tensor, split_size_or_sections, dim))


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into pieces of the listed sizes."""
    return tuple(_core._split_with_sizes(input, split_sizes, dim))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into at most `chunks` pieces."""
    return tuple(_core._chunk(input, chunks, dim))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Each position along `dim`, without that dimension. Views of a strided tensor."""
    return tuple(_core._unbind(input, dim))


def _joined(first: int | Sequence[int], more: tuple[int, ...]) -> int | Sequence[int]:
    return [*(first if isinstance(first, Sequence) else [first]), *more] if more else first


def flip(input: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    """A copy with the order along `dims` reversed."""
    return _core._flip(input, _joined(dims, more))


def repeat(self: Tensor, counts: int | Sequence[int], *more: int) -> Tensor:
    """Whole copies side by side, this many along each dimension. More counts add dimensions."""
    return _core._repeat(self, _joined(counts, more))


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each position along `dim` `repeats` times. Without them, i stands input[i] times."""
    if repeats is None:
        input, repeats = _core.arange(Tensor.numel(input), device=input.device), input
    if isinstance(repeats, Tensor) and output_size is not None and repeats.is_meta:
        unread = _core.empty(output_size, dtype=_types.dtype.int64, device="meta")
        return (input.flatten() if dim is None else input).index_select(dim or 0, unread)
    result = _core._repeat_interleave(input, repeats, dim)
    if output_size not in (None, size := result.shape[dim or 0]):
        raise _errors.ShapeError(f"repeat_interleave: output_size is {output_size}, not {size}.")
    return result


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """A sum of products of strided tensors in Einstein's notation, such as "bij,bjk->bik"."""
    lists: Iterator[Any] = (x if isinstance(x, list | tuple) else [x] for x in operands)
    return _core._einsum(equation, [x for given in lists for x in given])


def _source(src: Tensor | float | None, value: float | None) -> Tensor | float:
    given = [source for source in (src, value) if source is not None]
    if len(given) != 1:
        raise _errors.TypeError("scatter: takes either src or value.")
    return given[0]


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | float | None = None,
    *,
    value: float | None = None,
) -> Tensor:
    """A copy with out[index[i, j], j] = src[i, j], or `value`, for dim 0. The last one wins."""
    return _core._scatter(input, dim, index, _source(src, value))


def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | float | None = None,
    *,
    value: float | None = None,
) -> Tensor:
    """scatter, in place."""
    return _core._scatter_(self, dim, index, _source(src, value))


METHODS: list[Callable[..., Any]] = [
    *(sort, argsort, topk, nonzero, unique, split, chunk, unbind, flip, repeat_interleave),
    *(count_nonzero, repeat, scatter, scatter_, split_with_sizes, argwhere, unique_consecutive),
]

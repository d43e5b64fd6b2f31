"""The keyword `memory_format`, which asks for the order in which elements lie in memory."""

from collections.abc import Callable, Sequence
from typing import Any

from sievegrad import _calls, _errors
from sievegrad._core import Tensor
from sievegrad._types import memory_format

_CHANNELS_LAST_RANKS = {memory_format.channels_last: 4, memory_format.channels_last_3d: 5}


def _checked(caller: str, order: object) -> memory_format:
    if order is None or isinstance(order, memory_format):
        return order or memory_format.preserve_format
    raise _calls.wrong_type(caller, "memory_format", "memory_format | None", order)


def has_format(x: Tensor, order: object) -> bool:
    """`is_contiguous` with a format."""
    rank = _CHANNELS_LAST_RANKS.get(_checked("is_contiguous", order))
    if rank is None:
        return x.is_contiguous()
    return x.ndim == rank and not x.is_sparse and x.permute(0, *range(2, rank), 1).is_contiguous()


def arranged(caller: str, x: Tensor, order: object) -> Tensor:
    """`x` if it has that format, else a copy that does."""
    order = _checked(caller, order)
    if order is memory_format.preserve_format:
        return x
    if order is memory_format.contiguous_format:
        return x.contiguous()
    rank = _CHANNELS_LAST_RANKS[order]
    if x.is_sparse:
        raise _errors.LayoutError(f"{caller}: {order.name} needs strides. Call to_dense() first.")
    if x.ndim != rank:
        raise _errors.ShapeError(f"{caller}: {order.name} needs {rank} dimensions, not {x.ndim}.")
    if has_format(x, order):
        return x
    return x.permute(0, *range(2, rank), 1).contiguous().permute(0, -1, *range(1, rank - 1))


def call_with_format(
    function: Callable[..., Tensor], positional: Sequence[Any], keywords: dict[str, Any]
) -> Tensor:
    """Carries out `contiguous`, `clone` or a function such as `zeros_like`."""
    name, order = function.__name__, keywords.pop("memory_format")
    is_plain_call = name == "contiguous" and len(positional) == 1 and not keywords
    if is_plain_call and _checked(name, order) in _CHANNELS_LAST_RANKS:
        return arranged(name, positional[0], order)
    made = function(*positional, **keywords)
    result = arranged(name, made, order)
    is_new_leaf = result is not made and made.is_leaf
    return result.detach().requires_grad_(made.requires_grad) if is_new_leaf else result

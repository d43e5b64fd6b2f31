"""Statistics and scans that have several results, with PyTorch's arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad._positions import Selected


class Extremes(NamedTuple):
    """What `aminmax` gives."""

    min: Tensor
    max: Tensor


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Extremes:
    """(amin, amax)."""
    return Extremes(_core.amin(input, dim, keepdim), _core.amax(input, dim, keepdim))


def var_mean(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """(var, mean)."""
    if isinstance(dim, bool):  # PyTorch also takes `unbiased` as the second argument.
        return var_mean(input, None, dim, keepdim, correction=correction)
    spread = _core.var(input, dim, unbiased, keepdim, correction=correction)
    return spread, _core.mean(input, dim, keepdim)


def std_mean(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """(std, mean)."""
    if isinstance(dim, bool):
        return std_mean(input, None, dim, keepdim, correction=correction)
    spread = _core.std(input, dim, unbiased, keepdim, correction=correction)
    return spread, _core.mean(input, dim, keepdim)


def cummax(input: Tensor, dim: int) -> Selected:
    """(values, indices): the largest element so far along `dim`, and its last position."""
    return Selected(*_core._cummax(input, dim))


def cummin(input: Tensor, dim: int) -> Selected:
    """(values, indices): the smallest element so far along `dim`, and its last position."""
    return Selected(*_core._cummin(input, dim))


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selected:
    """(values, indices): the k-th smallest element, counted from 1, and its first position."""
    return Selected(*_core._kthvalue(input, k, dim, keepdim))


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Selected:
    """(values, indices): the commonest element, the smallest of several, and its last position."""
    return Selected(*_core._mode(input, dim, keepdim))


METHODS: list[Callable[..., Any]] = [aminmax, cummax, cummin, kthvalue, mode]

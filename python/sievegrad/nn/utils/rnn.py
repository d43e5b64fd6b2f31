"""Sequences of different lengths as one tensor."""

from collections.abc import Iterable

from sievegrad import _core
from sievegrad._core import Tensor

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Tensors of [length, ...] as one of [longest, batch, ...], whose padding holds a value.

    `masked.pad_sequence` makes the padding absent instead, so that layers skip it.
    """
    return _core._rnn_pad_sequence(list(sequences), batch_first, padding_value, padding_side)

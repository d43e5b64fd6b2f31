"""Layers and losses as functions."""

from typing import TYPE_CHECKING

import numpy

from sievegrad import _calls, _core
from sievegrad._core import Tensor
from sievegrad._core.functional import *


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each stored entry with probability p and divides the rest by 1 - p."""
    if not isinstance(training, bool | numpy.bool_):
        raise _calls.wrong_type("dropout", "training", "bool", training)
    result = _core._dropout(input, p, training)
    if not inplace:
        return result
    return input.copy_(result) if training and p > 0 else input


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
    return Tensor.relu_(input) if inplace else _core.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope * x."""
    result = _core._leaky_relu(_core.clone(input) if inplace else input, negative_slope)
    return input.copy_(result) if inplace else result


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return input.copy_(_core._silu(_core.clone(input))) if inplace else _core._silu(input)


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = _calls.public_names(__name__, _core.functional)

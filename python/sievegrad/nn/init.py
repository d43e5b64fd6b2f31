"""Initialisers. Each overwrites the stored entries in no-grad mode, and returns its tensor.

In a sparse weight, an entry's fan-in is the count stored in its row, and its fan-out the count
stored in its column.
"""

from sievegrad._core import (
    calculate_gain,
    constant_,
    kaiming_normal_,
    kaiming_uniform_,
    normal_,
    ones_,
    uniform_,
    xavier_normal_,
    xavier_uniform_,
    zeros_,
)

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

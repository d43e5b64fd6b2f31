"""Files."""

from sievegrad._core import read_idx, read_integers, read_matrix

__all__ = ["read_idx", "read_integers", "read_matrix"]

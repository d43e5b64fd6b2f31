"""Sparse masks for `scaled_dot_product_attention`. Combine them with `|` and `&`."""

from sievegrad._core.attention import *
from sievegrad._core.attention import __all__ as __all__

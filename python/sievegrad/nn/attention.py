"""Sparse masks for `scaled_dot_product_attention`, which never form the whole square.

True means that a query sees a key. Combine masks with `|` and `&`.
"""

from sievegrad._core.attention import *
from sievegrad._core.attention import __all__ as __all__

"""Tensors with absent entries, which never reach a value or a gradient. True means present."""

from sievegrad._core.masked import *
from sievegrad._core.masked import __all__ as __all__

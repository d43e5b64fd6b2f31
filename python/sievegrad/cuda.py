"""The CUDA device."""

from sievegrad._core.cuda import *
from sievegrad._core.cuda import __all__ as __all__

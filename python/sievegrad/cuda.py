"""GPUs, with their streams and memory. This code has never run on a GPU: see docs/cuda.md."""

from sievegrad._core.cuda import *
from sievegrad._core.cuda import __all__ as __all__

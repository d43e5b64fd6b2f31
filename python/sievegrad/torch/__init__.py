"""Our kernels inside a PyTorch model, under PyTorch's own autograd and optimizers.

Memory crosses through DLPack, so nothing is compiled against PyTorch.
"""

from sievegrad.torch._check import gradcheck
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._products import spmm

__all__ = ["SparseLinear", "gradcheck", "spmm"]

SparseLinear.__module__ = __name__  # What pickles name.

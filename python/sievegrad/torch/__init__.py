"""Our kernels inside a PyTorch model, under PyTorch's own autograd and optimizers.

Memory crosses through DLPack, so nothing is compiled against PyTorch.
"""

from sievegrad.torch._check import gradcheck
from sievegrad.torch._communicator import ProcessGroupCommunicator
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._products import spmm
from sievegrad.torch._report import LayerReport, SparsifyReport
from sievegrad.torch._sparsify import densify, sparsify

__all__ = [
    "LayerReport",
    "ProcessGroupCommunicator",
    "SparseLinear",
    "SparsifyReport",
    "densify",
    "gradcheck",
    "sparsify",
    "spmm",
]

SparseLinear.__module__ = __name__  # What pickles name.

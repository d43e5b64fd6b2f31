"""Our kernels inside a PyTorch model, under PyTorch's own autograd and optimizers.

They are operators of `torch.library`. Memory crosses through DLPack, so nothing is compiled against
PyTorch.
"""

from sievegrad.torch._check import gradcheck
from sievegrad.torch._communicator import ProcessGroupCommunicator
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._pattern import SparsePattern
from sievegrad.torch._report import LayerReport, SparsifyReport
from sievegrad.torch._schedules import SET, RigL
from sievegrad.torch._sparsify import densify, sparsify
from sievegrad.torch._spmm import spmm

__all__ = [
    "SET",
    "LayerReport",
    "ProcessGroupCommunicator",
    "RigL",
    "SparseLinear",
    "SparsePattern",
    "SparsifyReport",
    "densify",
    "gradcheck",
    "sparsify",
    "spmm",
]

SparseLinear.__module__ = SparsePattern.__module__ = __name__  # What pickles name.

"""Gradients, Jacobians, functions with a gradient of your own, and the gradient checker.

Gradients:

- `backward` adds to the `grad` of every leaf, or with `inputs` to that of those tensors alone. An
  intermediate keeps its gradient after `retain_grad()`. `grad` returns gradients, also those of
  intermediates, and changes no leaf.
- A pass frees the tensors that the graph saved, unless `retain_graph` is set.
- `grad_fn` shows the recorded steps. They are primitives, with names of their own.
- `amax`, `amin`, `maximum` and `minimum` share a gradient equally among ties. `to_sparse` is
  differentiated with its pattern held fixed.

Writes in place:

- Other views of a tensor follow a write. A slice, a lookup or a write costs the elements that it
  touches, in backward too.
- Some results are copies where PyTorch would give a view: a sparse slice, `get_data()`, and a
  `reshape` that copies because an operation chose the strides. Writing to one is an error for as
  long as the original exists.
- A pass checks its whole graph first. If a tensor that it needs was changed, it raises before it
  changes any gradient.
- A pass also notices writes by another library to CPU memory that the two share, by a checksum of
  each such operand. A `clone()` is spared that cost. Writes to shared CUDA memory, and writes
  through `data_ptr()`, cannot be seen.

Threads and memory:

- Graphs may run on different threads, also when they share leaves. Grad mode belongs to its thread.
- Graphs of any depth are run and freed without recursion.
- Freed buffers are kept for reuse, up to a quarter above the peak in use plus 32 MiB.
  `memory_stats()` reports them, and `empty_cache()` releases them.
- Python's collector frees a cycle that runs through a hook or a `ctx`, once a single tensor is all
  that keeps that part of the graph alive.
"""

from sievegrad._errors import GradcheckError
from sievegrad.autograd import functional
from sievegrad.autograd._check import (
    GradcheckDoubt,
    GradcheckFailure,
    GradcheckReport,
    gradcheck,
    gradgradcheck,
    to_strided_form,
)
from sievegrad.autograd._function import Function, FunctionCtx
from sievegrad.autograd._passes import backward, grad
from sievegrad.autograd._sparse_derivatives import SparseHessian, SparseJacobian

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckDoubt",
    "GradcheckError",
    "GradcheckFailure",
    "GradcheckReport",
    "SparseHessian",
    "SparseJacobian",
    "backward",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "to_strided_form",
]

"""Optimizers, with PyTorch's formulas on the stored values of parameters in any layout.

They give the same bits in Python and in C++. What follows holds for the built-in ones.

State lies on its parameter's pattern, and follows it when the pattern changes. Subnormal numbers
in the state are flushed to zero.

Each option of a group either takes effect or is refused, as `maximize` (except in `LBFGS`) and
misspelt keys are. `foreach` and `fused`, which choose among PyTorch's kernels, are accepted and
change nothing. A new group may also hold text, such as a name. Set numbers of your own in
`param_groups` afterwards.

A float16 or bfloat16 parameter has float32 state. The optimizer steps a float32 master copy, the
state "master", and rounds it into the parameter, so that steps below the parameter's precision add
up. The copy costs four bytes for each stored entry, is part of `state_dict`, and follows rewiring.
You may overwrite a parameter at any time: at the next step, each entry that differs from its
rounded master value replaces that value.

An embedding with `sparse=True` has a gradient of a few rows. `SparseAdam` steps those rows alone.
`SGD` without momentum or weight decay, and `Adagrad` without weight decay, give the result of the
dense gradient at the cost of those rows. The others give that result at the dense cost.
"""

from sievegrad.optim import lr_scheduler
from sievegrad.optim._lbfgs import LBFGS
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._rules import SGD, Adagrad, Adam, AdamW, RMSprop, SparseAdam

__all__ = [
    "LBFGS",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "SparseAdam",
    "lr_scheduler",
]

for _public in (LBFGS, SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop, SparseAdam):
    _public.__module__ = __name__  # What pickles name.

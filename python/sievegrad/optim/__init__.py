"""Optimizers, whose state lies on each parameter's pattern."""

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

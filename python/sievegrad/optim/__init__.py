"""Optimizers, whose state lies on each parameter's pattern."""

from sievegrad.optim import lr_scheduler
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._rules import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]

for _public in (SGD, Adam, AdamW, Optimizer):
    _public.__module__ = __name__  # What pickles name.

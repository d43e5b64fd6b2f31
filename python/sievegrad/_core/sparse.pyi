"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import addmm
from sievegrad._core import linear_topk
from sievegrad._core import random
from sievegrad._core import sampled_addmm
from sievegrad._core import semi_structured_mm
from sievegrad._core import to_sparse_semi_structured
from sievegrad._core import topk

__all__ = ['addmm', 'linear_topk', 'random', 'sampled_addmm', 'semi_structured_mm', 'to_sparse_semi_structured', 'topk']

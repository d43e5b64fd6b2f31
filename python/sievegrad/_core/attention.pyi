"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import block_mask
from sievegrad._core import causal_mask
from sievegrad._core import global_token_mask
from sievegrad._core import sliding_window_mask

__all__ = ['block_mask', 'causal_mask', 'global_token_mask', 'sliding_window_mask']

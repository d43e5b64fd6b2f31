"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import as_masked_tensor
from sievegrad._core import masked_tensor

__all__ = ['as_masked_tensor', 'masked_tensor']

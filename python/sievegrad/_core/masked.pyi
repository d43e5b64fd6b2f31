"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import as_masked_tensor
from sievegrad._core import masked_tensor
from sievegrad._core import pad_sequence

__all__ = ['as_masked_tensor', 'masked_tensor', 'pad_sequence']

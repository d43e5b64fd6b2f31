"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import pattern_svg
from sievegrad._core import pattern_text
from sievegrad._core import read_idx
from sievegrad._core import read_integers
from sievegrad._core import read_matrix
from sievegrad._core import write_matrix

__all__ = ['pattern_svg', 'pattern_text', 'read_idx', 'read_integers', 'read_matrix', 'write_matrix']

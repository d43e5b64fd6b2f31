"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import cholesky
from sievegrad._core import cross
from sievegrad._core import det
from sievegrad._core import eigsh
from sievegrad._core import eigvalsh
from sievegrad._core import inv
from sievegrad._core import selected_inverse
from sievegrad._core import solve_triangular
from sievegrad._core import vector_norm

__all__ = ['cholesky', 'cross', 'det', 'eigsh', 'eigvalsh', 'inv', 'selected_inverse', 'solve_triangular', 'vector_norm']

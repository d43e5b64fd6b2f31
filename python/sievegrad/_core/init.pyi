"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import calculate_gain
from sievegrad._core import constant_
from sievegrad._core import kaiming_normal_
from sievegrad._core import kaiming_uniform_
from sievegrad._core import normal_
from sievegrad._core import ones_
from sievegrad._core import orthogonal_
from sievegrad._core import trunc_normal_
from sievegrad._core import uniform_
from sievegrad._core import xavier_normal_
from sievegrad._core import xavier_uniform_
from sievegrad._core import zeros_

__all__ = ['calculate_gain', 'constant_', 'kaiming_normal_', 'kaiming_uniform_', 'normal_', 'ones_', 'orthogonal_', 'trunc_normal_', 'uniform_', 'xavier_normal_', 'xavier_uniform_', 'zeros_']

"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import layer_densities
from sievegrad._core import prune
from sievegrad._core import random_replacements
from sievegrad._core import random_unstored
from sievegrad._core import rewire
from sievegrad._core import smallest_entries

__all__ = ['layer_densities', 'prune', 'random_replacements', 'random_unstored', 'rewire', 'smallest_entries']

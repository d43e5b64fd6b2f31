"""Helpers around training."""

from sievegrad.utils import data

__all__ = ["data"]

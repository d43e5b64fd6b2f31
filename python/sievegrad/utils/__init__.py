"""Helpers around training."""

from sievegrad.utils import checkpoint, data

__all__ = ["checkpoint", "data"]

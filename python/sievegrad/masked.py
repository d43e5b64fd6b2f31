"""Tensors with absent entries, which never reach a value or a gradient. True means present."""

from sievegrad._core import as_masked_tensor, masked_tensor

__all__ = ["as_masked_tensor", "masked_tensor"]

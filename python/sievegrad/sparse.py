"""Operations that work on the stored entries of sparse tensors."""

from sievegrad._core import mm, random, sampled_addmm

__all__ = ["mm", "random", "sampled_addmm"]

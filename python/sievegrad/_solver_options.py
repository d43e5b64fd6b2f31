"""The types of a solve's options."""

from collections.abc import Callable
from typing import Literal

from sievegrad._core import Tensor

Method = Literal["lu", "cholesky", "cg", "bicgstab", "gmres", "minres"]
BuiltInPreconditioner = Literal["jacobi", "ilu", "amg"]
Apply = Callable[[Tensor], Tensor]
Preconditioner = BuiltInPreconditioner | Apply | tuple[Apply, Apply] | None

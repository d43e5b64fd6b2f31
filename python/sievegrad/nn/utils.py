"""Clipping of gradients in any layout, in place."""

from collections.abc import Iterable

from sievegrad import _core
from sievegrad._core import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Multiplies every gradient by min(1, max_norm / (norm + 1e-6)), and returns that norm."""
    return _core._clip_norm(_listed(parameters), max_norm, (float(norm_type), error_if_nonfinite))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamps every stored entry of the gradients to [-clip_value, clip_value]."""
    _core._clip_value(_listed(parameters), clip_value)

"""Clipping of gradients, parameters as one vector, parametrizations and padding."""

from collections.abc import Iterable

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn.utils import parametrizations, parametrize, rnn

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "rnn",
    "vector_to_parameters",
]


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


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The stored values of all parameters, one after another. Differentiable."""
    return _core._parameters_to_vector(_listed(parameters))


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copies such a vector into the parameters, outside the graph. Their patterns stay."""
    _core._vector_to_parameters(vec, _listed(parameters))

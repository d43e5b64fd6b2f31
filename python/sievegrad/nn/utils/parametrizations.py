"""Ready-made parametrizations."""

from typing import TypeVar

from sievegrad import _core, _errors
from sievegrad._core import Tensor
from sievegrad.nn._module import Module
from sievegrad.nn.utils.parametrize import register_parametrization

__all__ = ["weight_norm"]

_Owner = TypeVar("_Owner", bound=Module)


class _WeightNorm(Module):
    _keeps_pattern = True

    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = None if dim == -1 else dim  # So it is in PyTorch.

    def _lengths(self, v: Tensor) -> Tensor:
        if self.dim is None:
            return _core.vector_norm(v, 2)
        if not -v.ndim <= self.dim < v.ndim:
            raise _errors.IndexError(f"weight_norm: shape {v.shape} has no dimension {self.dim}.")
        others = [d for d in range(v.ndim) if d != self.dim % v.ndim]
        return (_core.vector_norm(v, 2, others, True) if others else v.abs()).to_dense()

    def forward(self, g: Tensor, v: Tensor) -> Tensor:
        lengths = self._lengths(v)
        # A sparse weight may have rows that store nothing, whose gradients must not be 0 / 0.
        return v * (g / lengths.masked_fill(lengths == 0, 1))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        lengths = self._lengths(weight)
        # With a length of 0, an empty row would get no gradient even after it has grown entries.
        return lengths.masked_fill(lengths == 0, lengths.mean()), weight


def weight_norm(module: _Owner, name: str = "weight", dim: int | None = 0) -> _Owner:
    """Trains a weight as g v / |v|, with a length g for each position along `dim`.

    With None, or -1, there is one length. A sparse weight keeps its pattern, which v has.
    """
    return register_parametrization(module, name, _WeightNorm(dim), unsafe=True)

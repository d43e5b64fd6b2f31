"""Ready-made parametrizations."""

from typing import TypeVar

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn._module import Module
from sievegrad.nn.utils.parametrize import register_parametrization

__all__ = ["weight_norm"]

_Owner = TypeVar("_Owner", bound=Module)


class _WeightNorm(Module):
    _keeps_pattern = True

    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, g: Tensor, v: Tensor) -> Tensor:
        weight: Tensor = _core._weight_of_length(g, v, self.dim)
        return weight

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _core._initial_lengths(weight, self.dim), weight


def weight_norm(module: _Owner, name: str = "weight", dim: int | None = 0) -> _Owner:
    """Trains a weight as g v / |v|, with a length g for each position along `dim`.

    With None, or -1, there is one length. A sparse weight keeps its pattern, which v has.

    Note:
        `sparsity.SET` and `sparsity.RigL` can rewire such a weight.
    """
    return register_parametrization(module, name, _WeightNorm(dim), unsafe=True)

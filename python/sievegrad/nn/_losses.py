"""The losses of `nn.functional`, as modules."""

from collections.abc import Callable

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn._module import Module


class _Loss(Module):
    _function: Callable[..., Tensor]

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The mean or the sum of the terms, or with the reduction "none" the terms themselves."""
        return type(self)._function(input, target, reduction=self.reduction)


class CrossEntropyLoss(_Loss):
    """-log_softmax(input)[target], where target holds class numbers or probabilities."""

    _function = _core.cross_entropy


class MSELoss(_Loss):
    """(input - target)^2."""

    _function = _core.mse_loss


class BCELoss(_Loss):
    """-(t ln(p) + (1 - t) ln(1 - p))."""

    _function = _core.binary_cross_entropy


class BCEWithLogitsLoss(_Loss):
    """BCELoss of sigmoid(input)."""

    _function = _core.binary_cross_entropy_with_logits

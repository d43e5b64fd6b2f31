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


class _ClassLoss(Module):
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.ignore_index, self.reduction = ignore_index, reduction


class NLLLoss(_ClassLoss):
    """-input[target], for logarithms of probabilities."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _core.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_ClassLoss):
    """-log_softmax(input)[target], where target holds class numbers or probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _core.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class MSELoss(_Loss):
    """(input - target)^2."""

    _function = _core.mse_loss


class BCELoss(_Loss):
    """-(t ln(p) + (1 - t) ln(1 - p))."""

    _function = _core.binary_cross_entropy


class BCEWithLogitsLoss(_Loss):
    """BCELoss of sigmoid(input)."""

    _function = _core.binary_cross_entropy_with_logits

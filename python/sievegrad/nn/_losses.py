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


class L1Loss(_Loss):
    """|input - target|."""

    _function = _core.l1_loss


class SmoothL1Loss(_Loss):
    """d^2 / (2 beta) for differences d within beta, and |d| - beta / 2 further out."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _core.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(_Loss):
    """d^2 / 2 for differences d within delta, and delta (|d| - delta / 2) further out."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _core.huber_loss(input, target, self.reduction, self.delta)


class KLDivLoss(_Loss):
    """target (ln(target) - input). The reduction "batchmean" gives the divergence."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return _core.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class BCELoss(_Loss):
    """-weight (t ln(p) + (1 - t) ln(1 - p))."""

    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        weight = getattr(self, "weight", None)  # Pickles of earlier releases lack it.
        return _core.binary_cross_entropy(input, target, weight, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    """BCELoss of sigmoid(input). `pos_weight` scales the part of the label 1."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        # Pickles of earlier releases lack the weights.
        weight, pos_weight = getattr(self, "weight", None), getattr(self, "pos_weight", None)
        return _core.binary_cross_entropy_with_logits(
            input, target, weight, reduction=self.reduction, pos_weight=pos_weight
        )

"""The built-in optimizers. Each step runs in C++."""

from collections.abc import Callable
from typing import Any

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad._grad_mode import enable_grad
from sievegrad.optim._optimizer import Optimizer, Params


class _BuiltIn(Optimizer):
    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        raise NotImplementedError

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # Without a gradient, an update only checks the settings.
        self._update(_core.zeros(()), {}, self.defaults | param_group)
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    self._update(param, self.state[param], group)
        return loss


class SGD(_BuiltIn):
    """g += weight_decay p; b = momentum b + (1 - dampening) g; p -= lr b.

    With `nesterov`, p -= lr (g + momentum b).
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, settings | {"weight_decay": weight_decay, "nesterov": nesterov})

    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        names = "lr", "momentum", "dampening", "weight_decay", "nesterov"
        _core._sgd_step(param, state, *(group[name] for name in names))


class Adam(_BuiltIn):
    """p -= lr m / (sqrt(v) + eps), for the bias-corrected moments of g + weight_decay p.

    The correction counts an entry's own steps, so a regrown one starts like a new parameter.
    """

    _decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        settings = group["lr"], group["betas"], group["eps"], group["weight_decay"]
        _core._adam_step(param, state, *settings, self._decoupled)


class AdamW(Adam):
    """Adam on g alone, after p *= 1 - lr weight_decay."""

    _decoupled = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


class SparseAdam(_BuiltIn):
    """Adam on the entries that the gradient stores. The others, and their moments, stay."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        _core._sparse_adam_step(param, state, group["lr"], group["betas"], group["eps"])


class Adagrad(_BuiltIn):
    """g += weight_decay p; s += g^2; p -= lr g / (sqrt(s) + eps) / (1 + steps lr_decay)."""

    _names = "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        settings = lr, lr_decay, weight_decay, initial_accumulator_value, eps
        super().__init__(params, dict(zip(self._names, settings, strict=True)))

    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        _core._adagrad_step(param, state, *(group[name] for name in self._names))


class RMSprop(_BuiltIn):
    """v = alpha v + (1 - alpha) g^2; b = momentum b + g / (sqrt(v) + eps); p -= lr b.

    g includes weight_decay p. With `centered`, the squared running mean of g is taken from v.
    """

    _names = "lr", "alpha", "eps", "weight_decay", "momentum", "centered"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        settings = lr, alpha, eps, weight_decay, momentum, centered
        super().__init__(params, dict(zip(self._names, settings, strict=True)))

    def _update(self, param: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        _core._rmsprop_step(param, state, *(group[name] for name in self._names))

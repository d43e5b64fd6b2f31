"""The built-in optimizers. Each step runs in C++.

`foreach` and `fused` choose among PyTorch's kernels, and change no result. Here the fastest way is
always taken, whatever they say.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad._grad_mode import enable_grad
from sievegrad.optim._checks import check_keys
from sievegrad.optim._optimizer import Optimizer, Params


class _BuiltIn(Optimizer):
    _rule: ClassVar[str]  # The update rule's name in C++.
    _names: ClassVar[tuple[str, ...]]  # The options that it reads.

    def _completed(self, group: dict[str, Any]) -> dict[str, Any]:
        """The group, with a value for each of the options."""
        return group

    def _check_group(self, group: dict[str, Any], *, new: bool) -> None:
        # A subclass with a step of its own may read keys that nothing here knows of.
        new = new and type(self).step is _BuiltIn.step
        check_keys(
            type(self).__name__, group, dict.fromkeys((*self._names, *self.defaults)), new=new
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self._check_group(param_group, new=True)
        _core._check_group_settings(
            self._rule, self._names, self._completed(self.defaults | param_group)
        )
        super().add_param_group(param_group)

    def _fitted_group(self, group: dict[str, Any]) -> dict[str, Any]:
        self._check_group(group, new=False)
        _core._check_group_settings(self._rule, self._names, self._completed(group))
        return group

    def _fitted_state(
        self, number: int, param: Tensor, group: dict[str, Any], entries: dict[str, Any]
    ) -> dict[str, Any]:
        where = f"{type(self).__name__}.load_state_dict: parameter {number}"
        state = {name: value for name, value in entries.items() if value is not None}
        _core._check_loaded_state(
            where, self._rule, self._names, self._completed(group), param, state
        )
        if "step" in state:  # PyTorch holds it as a floating tensor.
            state["step"] = int(state["step"])
        return state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        for group in self.param_groups:
            # Keys are compared only where there are more than the options, "params" and that one.
            if len(group) > len(self.defaults) + 1 + ("initial_lr" in group):
                self._check_group(group, new=False)
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            _core._step_group(self._rule, self._names, self._completed(group), self.state)
        return loss


class SGD(_BuiltIn):
    """g += weight_decay p; b = momentum b + (1 - dampening) g; p -= lr b.

    With `nesterov`, p -= lr (g + momentum b).
    """

    _rule = "SGD"
    _names = "lr", "momentum", "dampening", "weight_decay", "nesterov"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, settings | {"weight_decay": weight_decay, "nesterov": nesterov})


class Adam(_BuiltIn):
    """p -= lr m / (sqrt(v) + eps), for the bias-corrected moments of g + weight_decay p.

    The correction counts an entry's own steps, so a regrown one starts like a new parameter. With
    `amsgrad`, v is the largest so far.

    Note:
        - With the optimizer's count of steps, a regrown entry would jump by several times `lr`.
        - `amsgrad` is composed of several kernels, and is slower than plain Adam.
    """

    _rule = "Adam"
    _names = "lr", "betas", "eps", "weight_decay", "decoupled_weight_decay", "amsgrad"
    _decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = lr, betas, eps, weight_decay, self._decoupled, amsgrad
        super().__init__(params, dict(zip(self._names, settings, strict=True)))

    def _completed(self, group: dict[str, Any]) -> dict[str, Any]:
        if "amsgrad" in group and "decoupled_weight_decay" in group:
            return group
        # Pickles of earlier releases lack them.
        return {"decoupled_weight_decay": self._decoupled, "amsgrad": False} | group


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
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)

    def _fitted_group(self, group: dict[str, Any]) -> dict[str, Any]:
        # As in PyTorch, it stays AdamW when it goes on from Adam's state.
        return super()._fitted_group(group | {"decoupled_weight_decay": True})


class SparseAdam(_BuiltIn):
    """Adam on the entries that the gradient stores. The others, and their moments, stay."""

    _rule = "SparseAdam"
    _names = "lr", "betas", "eps"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})


class Adagrad(_BuiltIn):
    """g += weight_decay p; s += g^2; p -= lr g / (sqrt(s) + eps) / (1 + steps lr_decay)."""

    _rule = "Adagrad"
    _names = "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = lr, lr_decay, weight_decay, initial_accumulator_value, eps
        super().__init__(params, dict(zip(self._names, settings, strict=True)))


class RMSprop(_BuiltIn):
    """v = alpha v + (1 - alpha) g^2; b = momentum b + g / (sqrt(v) + eps); p -= lr b.

    g includes weight_decay p. With `centered`, the squared running mean of g is taken from v.
    """

    _rule = "RMSprop"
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
        *,
        foreach: bool | None = None,
    ) -> None:
        settings = lr, alpha, eps, weight_decay, momentum, centered
        super().__init__(params, dict(zip(self._names, settings, strict=True)))

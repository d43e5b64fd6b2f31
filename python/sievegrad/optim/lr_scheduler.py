"""Learning rates that change with the count of steps, with PyTorch's numbers.

All but `LambdaLR`, `OneCycleLR` and `CosineAnnealingWarmRestarts` change the rate that a group has,
so several can be chained, and a rate that is set by hand lasts. To resume, make the optimizer and
its schedules, and then load their states.
"""

import copy
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from sievegrad import _core, _errors
from sievegrad.optim._composite_schedules import ChainedScheduler, SequentialLR
from sievegrad.optim._one_cycle import OneCycleLR
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._plateau import ReduceLROnPlateau
from sievegrad.optim._schedule import LRScheduler

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_Factor = Callable[[int], float]


class _BuiltIn(LRScheduler):
    """A schedule whose formula is in C++."""

    _formula: ClassVar[str]

    def _position(self) -> float:
        return self.last_epoch

    def get_lr(self) -> list[float]:
        settings = {name: getattr(self, name) for name in self._settings}
        rates = list(zip(self._present_rates(), self.base_lrs, strict=True))
        return _core._next_rates(self._formula, settings, rates, self._position(), self._is_initial)

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        settings = {name: state.get(name, getattr(self, name)) for name in self._settings}
        _core._next_rates(self._formula, settings, [], 0, False)  # Without rates, it only checks.


class StepLR(_BuiltIn):
    """Multiplies the rate by gamma after every step_size steps."""

    _formula = "StepLR"
    _settings = "step_size", "gamma"

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)


class CosineAnnealingLR(_BuiltIn):
    """By itself, lr = eta_min + (initial - eta_min) (1 + cos(pi steps / T_max)) / 2."""

    _formula = "CosineAnnealingLR"
    _settings = "T_max", "eta_min"

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)


class LambdaLR(LRScheduler):
    """lr = initial * lr_lambda(steps), with one function, or a list with one for each group."""

    _settings = ("lr_lambdas",)

    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def _functions(self) -> Sequence[_Factor]:
        given, groups = self.lr_lambda, len(self.optimizer.param_groups)
        if isinstance(given, Sequence) and len(given) != groups:
            raise _errors.ValueError(f"LambdaLR: has {len(given)} functions for {groups} groups.")
        return given if isinstance(given, Sequence) else [given] * groups

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self._functions(), strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """As the base's, with the attributes of each callable object that is not a function."""
        attributes = [
            None if inspect.isroutine(each) else copy.copy(getattr(each, "__dict__", None)) or None
            for each in self._functions()
        ]
        return super().state_dict() | {"lr_lambdas": attributes}

    def _take_state(self, state: dict[str, Any]) -> None:
        for function, saved in zip(self._functions(), state.pop("lr_lambdas", ()), strict=False):
            if saved:
                vars(function).update(saved)
        super()._take_state(state)


class MultiStepLR(_BuiltIn):
    """Multiplies the rate by gamma at each of the milestones."""

    _formula = "MultiStepLR"
    _settings = "milestones", "gamma"

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _take_state(self, state: dict[str, Any]) -> None:
        super()._take_state(state)
        self.milestones = list(Counter(self.milestones).elements())  # PyTorch saves their counts.


class LinearLR(_BuiltIn):
    """Warm-up: a factor that moves in a line from start_factor to end_factor, and then stays."""

    _formula = "LinearLR"
    _settings = "start_factor", "end_factor", "total_iters"

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)


class ExponentialLR(_BuiltIn):
    """Multiplies the rate by gamma at every step."""

    _formula = "ExponentialLR"
    _settings = ("gamma",)

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)


class ConstantLR(_BuiltIn):
    """Scales the rate by a factor for the first total_iters steps."""

    _formula = "ConstantLR"
    _settings = "factor", "total_iters"

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)


class PolynomialLR(_BuiltIn):
    """By itself, lr = initial (1 - steps / total_iters)^power, and then 0."""

    _formula = "PolynomialLR"
    _settings = "total_iters", "power"

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)


class CosineAnnealingWarmRestarts(_BuiltIn):
    """Half a cosine from the initial rate down to eta_min, over and over.

    The first takes T_0 steps, and each later one T_mult times as many as the one before.
    """

    _formula = "CosineAnnealingWarmRestarts"
    _settings = "T_0", "T_mult", "eta_min"
    _other_state = "T_i", "T_cur"
    _fraction = 0.0  # How far the schedule is past `last_epoch`.

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _position(self) -> float:
        return self.last_epoch + self._fraction

    def step(self, epoch: float | None = None) -> None:
        """Takes one step, or goes to `epoch`, which may be a fraction."""
        if epoch is not None:
            if not 0 <= epoch < math.inf:
                raise _errors.ValueError(f"step: the epoch is {epoch}, but must be at least 0.")
            self.last_epoch, self._fraction = math.floor(epoch) - 1, epoch % 1
        super().step()

    def _take_state(self, state: dict[str, Any]) -> None:
        state.pop("T_i", None)  # PyTorch's place in the cycle follows from the count of steps.
        super()._take_state({"_fraction": state.pop("T_cur", 0.0) % 1} | state)


for _name in __all__:
    globals()[_name].__module__ = __name__  # What pickles name.

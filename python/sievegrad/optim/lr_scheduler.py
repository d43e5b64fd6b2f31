"""Learning rates that change with the count of steps."""

import bisect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sievegrad import _errors
from sievegrad.optim._optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "SequentialLR",
    "StepLR",
]

_Factor = Callable[[int], float]


class LRScheduler:
    """The base of schedules: define `get_lr` from `last_epoch` and `base_lrs`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        self.step()

    @property
    def base_lrs(self) -> list[float]:
        """Each group's rate when a schedule first saw it."""
        return [
            group.setdefault("initial_lr", group["lr"]) for group in self.optimizer.param_groups
        ]

    def get_lr(self) -> list[float]:
        """Each group's rate after `last_epoch` steps."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr.")

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Call it after the optimizer's step, once per batch or once per epoch."""
        self.last_epoch += 1
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group.setdefault("initial_lr", group["lr"])
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """The settings and the count of steps."""
        entries = vars(self).items()
        return {
            name: value
            for name, value in entries
            if name not in ("optimizer", "lr_lambda") and not callable(value)
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores the result of `state_dict`."""
        vars(self).update(state_dict)


def _check_steps(name: str, count: int) -> int:
    if count < 1:
        raise _errors.ValueError(f"{name} is {count}, but must be at least 1.")
    return count


class StepLR(LRScheduler):
    """Multiplies the rate by gamma after every step_size steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = _check_steps("step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        drops = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return [rate * self.gamma if drops else rate for rate in self.get_last_lr()]


class CosineAnnealingLR(LRScheduler):
    """lr = eta_min + (initial - eta_min) (1 + cos(pi steps / T_max)) / 2.

    It scales the present rate, so other changes to that last.
    """

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = _check_steps("T_max", T_max), eta_min
        self._first_epoch = last_epoch + 1
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        before, now = (
            (1 + math.cos(math.pi * epoch / self.T_max)) / 2
            for epoch in (self.last_epoch - 1, self.last_epoch)
        )
        if self.last_epoch == self._first_epoch or before == 0:
            return [self.eta_min + (rate - self.eta_min) * now for rate in self.base_lrs]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self.get_last_lr()]


class LambdaLR(LRScheduler):
    """lr = initial * lr_lambda(steps), with one function, or a list with one for each group."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, given = self.base_lrs, self.lr_lambda
        factors = given if isinstance(given, Sequence) else [given] * len(rates)
        return [rate * f(self.last_epoch) for rate, f in zip(rates, factors, strict=True)]


class MultiStepLR(LRScheduler):
    """Multiplies the rate by gamma at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        factor = self.gamma ** self.milestones.count(self.last_epoch)
        return [rate * factor for rate in self.get_last_lr()]


class LinearLR(LRScheduler):
    """Warm-up: a factor that moves in a line from start_factor to end_factor, and then stays."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise _errors.ValueError("LinearLR: factors are at most 1, and the first is above 0.")
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = _check_steps("total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def _factor(self, steps: int) -> float:
        slope = (self.end_factor - self.start_factor) / self.total_iters
        return 1 if steps < 0 else self.start_factor + slope * steps

    def get_lr(self) -> list[float]:
        steps = self.last_epoch
        change = 1 if steps > self.total_iters else self._factor(steps) / self._factor(steps - 1)
        return [rate * change for rate in self.get_last_lr()]


class SequentialLR(LRScheduler):
    """Each schedule in turn, from the initial rate at each milestone. Step this one alone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        if len(schedulers) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise _errors.ValueError(
                "SequentialLR: takes schedules, and an ascending milestone between each two."
            )
        self._schedulers, self.milestones = list(schedulers), list(milestones)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        phase = bisect.bisect_right(self.milestones, self.last_epoch)
        current = self._schedulers[phase]
        current.last_epoch = self.last_epoch - [0, *self.milestones][phase]
        if current.last_epoch == 0:
            for group, rate in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
                group["lr"] = rate
        return current.get_lr()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})

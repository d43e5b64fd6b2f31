"""The schedule that follows a metric."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

from sievegrad import _core
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._schedule import LRScheduler, _check_choice, _per_group


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by a factor when a metric has not improved for over `patience` steps.

    It must beat the best one by `threshold`. After a reduction, `cooldown` steps do not count.
    """

    _numbers = "mode_worse", "factor", "patience", "threshold", "cooldown", "eps"
    _settings = *_numbers, "mode", "threshold_mode", "min_lrs", "default_min_lr"
    _other_state = "best", "num_bad_epochs", "cooldown_counter", "relative_threshold"

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _check_choice("ReduceLROnPlateau: mode", mode, "min", "max")
        _check_choice("ReduceLROnPlateau: threshold_mode", threshold_mode, "rel", "abs")
        self.optimizer, self.mode, self.threshold_mode = optimizer, mode, threshold_mode
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _per_group(optimizer, "ReduceLROnPlateau: min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._outcome(vars(self), 0)  # A step that is thrown away checks the settings.

    def _outcome(self, state: Mapping[str, Any], metric: float) -> tuple[Any, list[float]]:
        settings = {name: state[name] for name in self._numbers}
        settings["relative_threshold"] = state["threshold_mode"] == "rel"
        memory = state["best"], int(state["num_bad_epochs"]), int(state["cooldown_counter"])
        rates, lowest = self._present_rates(), list(state["min_lrs"])
        if state["default_min_lr"] is not None:
            lowest += [state["default_min_lr"]] * (len(rates) - len(lowest))
        return _core._plateau_rates(settings, memory, metric, rates, lowest)

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Call it with the latest metric, such as a validation loss."""
        memory, rates = self._outcome(vars(self), float(metrics))
        self.best, self.num_bad_epochs, self.cooldown_counter = memory
        self.last_epoch += 1
        self._set_rates(rates)

    def _include_new_groups(self) -> None:
        """It needs no initial rates."""

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        self._outcome({**vars(self), **state}, 0)

    def _take_state(self, state: dict[str, Any]) -> None:
        if "relative_threshold" in state:  # A checkpoint from C++ holds numbers alone.
            state["threshold_mode"] = "rel" if state.pop("relative_threshold") else "abs"
            state["mode"] = "min" if state["mode_worse"] > 0 else "max"
        super()._take_state(state)

"""The one-cycle schedule, which also moves the momentum."""

from collections.abc import Sequence
from typing import Any

from sievegrad import _core, _errors
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._schedule import LRScheduler, _check_choice, _MissingRateError, _per_group


class OneCycleLR(LRScheduler):
    """The rate rises from max_lr / div_factor to max_lr, and falls to the first / final_div_factor.

    With `cycle_momentum`, the momentum or the first beta moves the other way. The bounds are kept
    in the groups, as "initial_lr", "max_lr", "min_lr", "max_momentum" and "base_momentum".
    """

    _shape = "total_steps", "pct_start", "linear_annealing", "three_phase"
    _settings = *_shape, "cycle_momentum"
    # A checkpoint from C++ holds the bounds here, and not in the groups.
    _bounds = "max_lr", "div_factor", "final_div_factor", "base_momentum", "max_momentum"
    _other_state = "use_beta1", *_bounds

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None or min(epochs, steps_per_epoch) < 1:
                raise _errors.ValueError(
                    "OneCycleLR: needs total_steps, or positive epochs and steps_per_epoch."
                )
            total_steps = epochs * steps_per_epoch
        _check_choice("OneCycleLR: anneal_strategy", anneal_strategy, "cos", "linear")
        if cycle_momentum and not optimizer.defaults.keys() & {"momentum", "betas"}:
            raise _errors.ValueError(
                "OneCycleLR: the optimizer has no momentum or betas. Turn cycle_momentum off."
            )
        self.optimizer, self.total_steps, self.pct_start = optimizer, total_steps, pct_start
        self.linear_annealing, self.three_phase = anneal_strategy == "linear", three_phase
        self.cycle_momentum = cycle_momentum
        self._cycle(0, 0, 0, 0)  # This checks the settings before any group changes.
        if last_epoch == -1:
            self._set_bounds(max_lr, div_factor, final_div_factor, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def _set_bounds(self, peak: Any, div: float, final_div: float, low: Any, high: Any) -> None:
        if not (div > 0 and final_div > 0):
            raise _errors.ValueError("OneCycleLR: div_factor and final_div_factor must be above 0.")
        given = {"max_lr": peak}
        given |= {"base_momentum": low, "max_momentum": high} if self.cycle_momentum else {}
        bounds = {k: _per_group(self.optimizer, f"OneCycleLR: {k}", v) for k, v in given.items()}
        for index, group in enumerate(self.optimizer.param_groups):
            group.update({name: numbers[index] for name, numbers in bounds.items()})
            group["initial_lr"] = group["max_lr"] / div
            group["min_lr"] = group["initial_lr"] / final_div

    def _cycle(self, start: float, turn: float, end: float, steps: int) -> float:
        shape = {name: getattr(self, name) for name in self._shape}
        return _core._one_cycle(shape, start, turn, end, steps)

    def get_lr(self) -> list[float]:
        rates, steps = [], self.last_epoch
        for group in self.optimizer.param_groups:
            if "max_lr" not in group:
                raise _MissingRateError("OneCycleLR: a group has no max_lr. Add it to the group.")
            rates.append(self._cycle(group["initial_lr"], group["max_lr"], group["min_lr"], steps))
            if not self.cycle_momentum:
                continue
            high = group["max_momentum"]
            momentum = self._cycle(high, group["base_momentum"], high, steps)
            if "betas" in self.optimizer.defaults:
                group["betas"] = momentum, *group["betas"][1:]
            else:
                group["momentum"] = momentum
        return rates

    def _take_state(self, state: dict[str, Any]) -> None:
        if "max_lr" in state:
            self._set_bounds(*[state.pop(name) for name in self._bounds])
        if phases := state.pop("_schedule_phases", None):  # PyTorch's form of the shape.
            state["pct_start"] = (phases[0]["end_step"] + 1) / state["total_steps"]
            state["three_phase"] = len(phases) == 3
            state["linear_annealing"] = state.pop("_anneal_func_type") == "linear"
        state.pop("use_beta1", None)
        super()._take_state(state)

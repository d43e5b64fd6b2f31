"""Learning rates that change with the count of steps, with PyTorch's numbers.

All but `LambdaLR`, `OneCycleLR` and `CosineAnnealingWarmRestarts` change the rate that a group has,
so several can be chained, and a rate that is set by hand lasts. To resume, make the optimizer and
its schedules, and then load their states.
"""

import bisect
import copy
import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, SupportsFloat

from sievegrad import _core, _errors
from sievegrad.optim._optimizer import Optimizer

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


class _MissingRateError(_errors.ValueError, KeyError):
    """PyTorch raises a KeyError here."""


class LRScheduler:
    """The base of schedules: define `get_lr` from `last_epoch` and `base_lrs`.

    A `last_epoch` other than -1 resumes after that step, from the optimizer's loaded state.
    """

    _settings: ClassVar[tuple[str, ...]] = ()  # The attributes that a built-in kind saves.
    _other_state: ClassVar[tuple[str, ...]] = ()  # What else its state may hold, as PyTorch's does.
    _is_initial = False  # True during the step that the constructor takes.

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if last_epoch != -1 and any("initial_lr" not in each for each in optimizer.param_groups):
            raise _MissingRateError(
                f"{type(self).__name__}: last_epoch={last_epoch} resumes a run, but a group has no "
                "initial_lr. Load the state of the optimizer first."
            )
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        self._include_new_groups()
        self._initial_step()

    # A state or a pickle may lack this list and `_last_lr`, and the groups then supply them.
    @functools.cached_property
    def base_lrs(self) -> list[float]:
        """Each group's rate when a schedule first saw it."""
        return self._initial_rates()

    def _initial_rates(self) -> list[float]:
        return [each.setdefault("initial_lr", each["lr"]) for each in self.optimizer.param_groups]

    def _present_rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _include_new_groups(self) -> None:
        if len(self.base_lrs) < len(self.optimizer.param_groups):
            self.base_lrs = [*self.base_lrs, *self._initial_rates()[len(self.base_lrs) :]]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in list(zip(self.optimizer.param_groups, rates, strict=True)):
            group["lr"] = rate
        self._last_lr = self._present_rates()

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rewind(self, last_epoch: int) -> None:
        """Sets the count back, for a composite that takes the initial step again."""
        self.last_epoch = last_epoch

    def _restart(self) -> None:
        """Begins at a milestone of a SequentialLR, a built-in kind from the initial rates."""
        self._include_new_groups()
        if self._settings:
            self._set_rates(self.base_lrs)
            self._rewind(-1)
            self._initial_step()
        else:  # A subclass that was written for PyTorch may have a formula for any count of steps.
            self.last_epoch = 0
            self._last_lr = self._present_rates()
            self._set_rates(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def get_lr(self) -> list[float]:
        """Each group's next rate. `step` calls it, after it has raised `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr.")

    def get_last_lr(self) -> list[float]:
        """Each group's rate as this schedule last set it."""
        return list(vars(self).get("_last_lr") or self._present_rates())

    def step(self) -> None:
        """Call it after the optimizer's step, once per batch or once per epoch."""
        self._step_count = vars(self).get("_step_count", 1) + 1
        self.last_epoch += 1
        self._include_new_groups()
        # In `get_lr`, the last rates are the present ones, whoever has set them.
        self._last_lr = self._present_rates()
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """The settings, the initial rates and the count of steps."""
        self._include_new_groups()
        return {
            name: list(value) if type(value) is list else value
            for name, value in vars(self).items()
            if name not in ("optimizer", "lr_lambda") and not callable(value)
        }

    def _check_state(self, state: Mapping[str, Any]) -> None:
        where = f"{type(self).__name__}.load_state_dict"
        if type(self).__module__ == __name__:
            public = {name for name in state if name[0] != "_" or name == "_schedulers"}
            own = {"last_epoch", "base_lrs", "verbose", *self._settings, *self._other_state}
            if foreign := public - own:
                raise _errors.ValueError(
                    f"{where}: the state has {min(foreign)!r}, so it is of another schedule."
                )
        groups = len(self.optimizer.param_groups)
        if "base_lrs" in state and len(state["base_lrs"]) != groups:
            raise _errors.ValueError(
                f"{where}: the state is for {len(state['base_lrs'])} groups, not {groups}."
            )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores a `state_dict`, ours or PyTorch's. Nothing changes if it does not fit.

        The rates themselves are in the optimizer's state.
        """
        self._check_state(state_dict)
        self._take_state(dict(state_dict))

    def _take_state(self, state: dict[str, Any]) -> None:
        for name in "base_lrs", "_last_lr":
            vars(self).pop(name, None)
        vars(self).update({k: list(v) if type(v) is list else v for k, v in state.items()})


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


def _per_group(optimizer: Optimizer, name: str, given: float | Sequence[float]) -> list[float]:
    groups = len(optimizer.param_groups)
    if isinstance(given, Sequence) and len(given) != groups:
        raise _errors.ValueError(f"{name} has {len(given)} numbers for {groups} groups.")
    return list(given) if isinstance(given, Sequence) else [given] * groups


def _check_choice(name: str, given: str, first: str, second: str) -> None:
    if given not in (first, second):
        raise _errors.ValueError(f"{name} is {given!r}, but must be {first!r} or {second!r}.")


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


class _Composite(LRScheduler):
    """A schedule that steps others."""

    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers or any(each.optimizer is not optimizer for each in schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}: takes one or more schedules, all of its own optimizer."
            )
        if any(isinstance(each, ReduceLROnPlateau) for each in schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}: cannot give ReduceLROnPlateau its metric. Step that one "
                "by itself."
            )
        self.optimizer, self._schedulers = optimizer, list(schedulers)

    def _rewind(self, last_epoch: int) -> None:
        super()._rewind(last_epoch)
        for scheduler in self._schedulers:
            scheduler._rewind(last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        parts = state.get("_schedulers", ())
        if len(parts) != len(self._schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}.load_state_dict: the state is of {len(parts)} schedules, "
                f"not {len(self._schedulers)}."
            )
        for scheduler, part in zip(self._schedulers, parts, strict=True):
            scheduler._check_state(part)

    def _take_state(self, state: dict[str, Any]) -> None:
        for scheduler, part in zip(self._schedulers, state.pop("_schedulers"), strict=True):
            scheduler.load_state_dict(part)
        super()._take_state(state)


class SequentialLR(_Composite):
    """Each schedule in turn, from the initial rate at each milestone. Step this one alone."""

    _settings = "_schedulers", "milestones"

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise _errors.ValueError(
                "SequentialLR: takes schedules, and an ascending milestone between each two."
            )
        super().__init__(optimizer, schedulers)
        self.milestones, self.last_epoch = list(milestones), last_epoch
        for scheduler in self._schedulers:
            scheduler._rewind(scheduler.last_epoch - 1)
        self._set_rates(self.base_lrs)
        self._initial_step()

    def _in_turn(self, steps: int) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self.milestones, steps)]

    def _initial_step(self) -> None:
        self.last_epoch += 1
        self._in_turn(0)._initial_step()
        self._last_lr = self._present_rates()

    def step(self) -> None:
        self.last_epoch += 1
        scheduler = self._in_turn(self.last_epoch)
        if self.last_epoch in self.milestones:
            scheduler._restart()
        else:
            scheduler.step()
        self._last_lr = self._present_rates()

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        if not state.keys() & {"milestones", "_milestones"}:
            raise _errors.ValueError(
                "SequentialLR.load_state_dict: the state has no milestones, "
                "so it is of another kind of schedule."
            )

    def _take_state(self, state: dict[str, Any]) -> None:
        if "_milestones" in state:  # PyTorch's name.
            state["milestones"] = state.pop("_milestones")
        super()._take_state(state)


class ChainedScheduler(_Composite):
    """All the schedules at every step, in their order. Step this one alone."""

    _settings = ("_schedulers",)

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        if not schedulers:
            raise _errors.ValueError("ChainedScheduler: takes one or more schedules.")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)
        self.last_epoch, self._last_lr = 0, self._present_rates()

    def _initial_step(self) -> None:
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = self._present_rates()

    def step(self) -> None:
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._present_rates()

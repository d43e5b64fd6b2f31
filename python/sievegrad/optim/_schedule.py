"""The base of learning-rate schedules, and the checks that they share."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from sievegrad import _errors
from sievegrad.optim._optimizer import Optimizer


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
        if type(self).__module__ == "sievegrad.optim.lr_scheduler":  # Not a user's subclass.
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


def _per_group(optimizer: Optimizer, name: str, given: float | Sequence[float]) -> list[float]:
    groups = len(optimizer.param_groups)
    if isinstance(given, Sequence) and len(given) != groups:
        raise _errors.ValueError(f"{name} has {len(given)} numbers for {groups} groups.")
    return list(given) if isinstance(given, Sequence) else [given] * groups


def _check_choice(name: str, given: str, first: str, second: str) -> None:
    if given not in (first, second):
        raise _errors.ValueError(f"{name} is {given!r}, but must be {first!r} or {second!r}.")
